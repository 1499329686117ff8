#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace spillway::detail {

// A heap, as its task sees it. Both calls come from any thread, with none of the store's locks.
class AttachedHeap {
 public:
  virtual ~AttachedHeap() = default;
  // Gives back the pages that hold nothing.
  virtual void trim() = 0;
  // The task is about to end, and its pages to become someone else's.
  virtual void evacuate() noexcept = 0;
};

// The heaps of one task. Not for use in a forked child, where the mutex may be held for ever.
class AttachedHeaps {
 public:
  // Any consumer may keep its data in a shared one, since none is charged for it.
  enum class Kind : std::uint8_t { kFixed, kOfConsumer, kShared };

  void add(const std::shared_ptr<AttachedHeap>& attached, Kind kind) {
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(entries_, [](const Entry& entry) { return entry.attached.expired(); });
      if (!evacuated_) return entries_.push_back({attached, kind});
    }
    attached->evacuate();
  }
  bool any_shared() {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(entries_, [](const Entry& entry) {
      return entry.kind == Kind::kShared && !entry.attached.expired();
    });
  }
  // Whether it has any that grow, or had them lately: a spill may destroy one.
  bool trim() {
    bool any = false;
    for (const Entry& entry : copy(false)) {
      if (const auto attached = entry.attached.lock()) attached->trim();
      any = any || entry.kind != Kind::kFixed;
    }
    return any;
  }
  void evacuate() {
    for (const Entry& entry : copy(true)) {
      if (const auto attached = entry.attached.lock()) attached->evacuate();
    }
  }

 private:
  struct Entry {
    std::weak_ptr<AttachedHeap> attached;
    Kind kind;
  };

  std::vector<Entry> copy(bool evacuating) {
    const std::lock_guard lock(mutex_);
    evacuated_ = evacuated_ || evacuating;
    return entries_;
  }

  std::mutex mutex_;
  std::vector<Entry> entries_;
  bool evacuated_ = false;
};

}  // namespace spillway::detail
