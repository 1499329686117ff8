#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <memory_resource>
#include <new>
#include <string>
#include <utility>

#include "shm/client/tasks/attached_heap.hpp"
#include "spillway/units.hpp"

namespace spillway::heap {

// What a TaskHeap stands for, of either kind.
class Heap : public std::pmr::memory_resource, public detail::AttachedHeap {
 public:
  virtual std::uint64_t size() const = 0;
  virtual void* reallocate(void* block, std::size_t old_bytes, std::size_t bytes,
                           std::size_t alignment) = 0;

 protected:
  static constexpr const char* kEvacuated =
      "its task has ended, or this process is a fork of the one that created it";

  void* move_to(void* fresh, void* block, std::size_t old_bytes, std::size_t bytes,
                std::size_t alignment) {
    std::memcpy(fresh, block, std::min(old_bytes, bytes));
    deallocate(block, old_bytes, alignment);
    return fresh;
  }

  [[noreturn, gnu::cold]] void refuse(std::size_t bytes, const std::string& cause) const {
    throw Refusal("cannot allocate " + format_size(bytes) + " from a task heap of " +
                  format_size(size()) + ": " + cause);
  }

 private:
  class Refusal final : public std::bad_alloc {
   public:
    explicit Refusal(std::string message)
        : message_(std::make_shared<const std::string>(std::move(message))) {}
    const char* what() const noexcept override { return message_->c_str(); }

   private:
    std::shared_ptr<const std::string> message_;  // Copying an exception must not throw.
  };

  bool do_is_equal(const memory_resource& other) const noexcept final { return this == &other; }
};

}  // namespace spillway::heap
