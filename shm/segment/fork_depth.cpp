#include "shm/segment/fork_depth.hpp"

#include <pthread.h>

namespace spillway::segment {
namespace {

std::mutex fork_mutex;

}  // namespace

std::unique_lock<std::mutex> hold_off_forks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;  // Unlike a static's guard, it survives a fork.
  ::pthread_once(&once, [] {
    ::pthread_atfork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); },
                     [] {
                       ++fork_detail::depth;
                       fork_mutex.unlock();
                     });
  });
  return std::unique_lock(fork_mutex);
}

}  // namespace spillway::segment
