#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

namespace spillway::bench {

// Zeroed memory that forked processes share.
class SharedPages {
 public:
  explicit SharedPages(std::size_t size);
  SharedPages(const SharedPages&) = delete;
  SharedPages& operator=(const SharedPages&) = delete;
  ~SharedPages();

  template <typename T>
  T* as() const {
    return static_cast<T*>(address_);
  }

 private:
  void* address_;
  std::size_t size_;
};

struct Participant {
  std::size_t rank;
  std::size_t process_count;
  std::atomic<std::size_t>* ready;

  // Returns once every member has called it.
  void await_start() const;
};

// Runs `work` in `size` forked processes, calling `meanwhile` every few milliseconds. If one throws
// or dies, the others are killed and this throws.
void run_processes(std::size_t size, const std::function<void(const Participant&)>& work,
                   const std::function<void()>& meanwhile = {});

// The same, collecting what each process returns.
template <typename Work>
auto collect_from_processes(std::size_t size, const Work& work,
                            const std::function<void()>& meanwhile = {}) {
  using Outcome = std::invoke_result_t<Work, const Participant&>;
  static_assert(std::is_trivially_copyable_v<Outcome>, "it crosses between processes");
  const SharedPages pages(size * sizeof(Outcome));
  auto* const outcomes = pages.as<Outcome>();
  run_processes(
      size, [&](const Participant& member) { new (outcomes + member.rank) Outcome(work(member)); },
      meanwhile);
  return std::vector<Outcome>(outcomes, outcomes + size);
}

}  // namespace spillway::bench
