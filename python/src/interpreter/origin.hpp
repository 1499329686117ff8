#pragma once

#include <pthread.h>

namespace spillway::python {

// The process in which an object was made.
class Origin {
 public:
  // Call it once, before making any.
  static void count_forks() {
    pthread_atfork(nullptr, nullptr, [] { ++forks_; });
  }

  bool inherited() const { return made_at_ != forks_; }

 private:
  static inline unsigned forks_ = 0;  // Changes only while a child has one thread.
  unsigned made_at_ = forks_;
};

}  // namespace spillway::python
