#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

// Heaps never hand out the segment's own addresses. They map pool pages a second time, so that
// they can put private memory in their place when a task ends or the process forks.
namespace spillway::heap {

inline constexpr std::uint64_t kHugePage = 2 * kMiB;

inline std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}
// `unit` is a power of two.
constexpr std::uint64_t round_up(std::uint64_t size, std::uint64_t unit) {
  return (size + unit - 1) & -unit;
}

std::uint64_t system_page();
// The part of `bytes` that can be mapped. The pool aligns only to 4 KiB.
std::span<std::byte> whole_system_pages(std::span<std::byte> bytes);

// Private zeroes that cost nothing until touched, or null. The address `front` bytes into them is
// `offset` past a multiple of `alignment`. All are whole system pages.
std::byte* map_private(std::uint64_t size, std::uint64_t alignment, std::uint64_t offset = 0,
                       std::uint64_t front = 0);
// Shows shared memory at `to` as well.
bool map_again(std::span<std::byte> shared, std::byte* to);
// Undoes that, and leaves private zeroes. Safe between fork and exec.
void make_private(std::span<std::byte> bytes) noexcept;

// From errno.
Status cannot_map(std::uint64_t size);

}  // namespace spillway::heap
