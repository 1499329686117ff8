#include "iouring/read/descriptor_cache.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "iouring/device/quiet_thread.hpp"

namespace spillway::iouring {
namespace {

// Opening takes about as long as three small reads, so a few hundred a second do not matter.
constexpr std::chrono::milliseconds kPeriod{250};
constexpr int kOpensWorthKeeping = 64;
constexpr std::size_t kMostKept = 4096;

class Cache {
 public:
  // It is never destroyed, as its thread and others may outlive the program's statics.
  static Cache& get() {
    static Cache& cache = []() -> Cache& {
      ::pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                       [] { get().start_again_in_child(); });
      return *new Cache;
    }();
    return cache;
  }

  SharedFile find(const FileKey& key) {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find(key);
    if (found == files_.end()) return nullptr;
    found->second.last_use = ++uses_;
    return found->second.file;
  }

  void keep(const FileKey& key, const SharedFile& file) {
    Entry closed_after_unlocking;
    const std::lock_guard lock(mutex_);
    if (!has_closer_ && !start_closer()) return;
    if (files_.size() >= capacity_) {
      const auto oldest =
          std::ranges::min_element(files_, {}, [](const auto& one) { return one.second.last_use; });
      closed_after_unlocking = std::move(files_.extract(oldest).mapped());
    }
    files_.try_emplace(key, Entry{file, ++uses_});
  }

  template <typename Matches>
  void forget_if(Matches matches) {
    std::vector<SharedFile> closed_after_unlocking;
    const std::lock_guard lock(mutex_);
    std::erase_if(files_, [&](const auto& one) {
      if (!matches(one.first, one.second.last_use)) return false;
      closed_after_unlocking.push_back(one.second.file);
      return true;
    });
  }

 private:
  struct Entry {
    SharedFile file;
    std::uint64_t last_use = 0;
  };

  bool start_closer() {
    const auto now = std::chrono::steady_clock::now();
    if (now - counting_since_ > kPeriod) {
      counting_since_ = now;
      opens_ = 0;
    }
    if (++opens_ < kOpensWorthKeeping) return false;
    opens_ = 0;
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    capacity_ = std::clamp<std::size_t>(limit.rlim_cur / 4, 1, kMostKept);
    Result<std::thread> closer = start_quiet_thread("spillway-files", [this] { close_unused(); });
    if (closer) closer->detach();
    return has_closer_ = closer.ok();
  }

  void close_unused() {
    for (;;) {
      std::unique_lock lock(mutex_);
      if (files_.empty()) {
        has_closer_ = false;
        return;
      }
      const std::uint64_t used_until = uses_;
      lock.unlock();
      std::this_thread::sleep_for(kPeriod);
      forget_if([&](const FileKey&, std::uint64_t last_use) { return last_use <= used_until; });
    }
  }

  void start_again_in_child() {
    files_.clear();
    has_closer_ = false;
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::map<FileKey, Entry> files_;
  std::size_t capacity_ = 0;
  std::uint64_t uses_ = 0;
  bool has_closer_ = false;
  int opens_ = 0;
  std::chrono::steady_clock::time_point counting_since_;
};

// Made as the library is loaded, since a fork in the middle of that would hang the child.
[[maybe_unused]] const Cache& made_early = Cache::get();

}  // namespace

SharedFile find_open(const FileKey& key) { return Cache::get().find(key); }

SharedFile keep_open(const FileKey& key, SpillFile file) {
  SharedFile shared = std::make_shared<const SpillFile>(std::move(file));
  Cache::get().keep(key, shared);
  return shared;
}

void forget_open(const FileKey& key) {
  Cache::get().forget_if([&](const FileKey& kept, std::uint64_t) { return kept == key; });
}

}  // namespace spillway::iouring
