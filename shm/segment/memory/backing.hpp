#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::segment {

inline constexpr std::uint64_t kHugePageSize = 2 * kMiB;

// Gives a range of the segment real memory, so that touching it cannot raise SIGBUS, on huge pages
// where the kernel allows. `base` is the file's mapping. Returns whether it is all on huge pages.
// Fails with kNoSpace.
Result<bool> back_range(int fd, std::byte* base, std::uint64_t offset, std::uint64_t size);
// A call that fails to back a range, or is killed, frees its untouched pages, whoever backed them.
Status touch_range(std::byte* start, std::uint64_t size);
// Takes a range's memory away again. It then reads as zeroes, and must not be touched.
void punch_range(int fd, std::uint64_t offset, std::uint64_t size);

std::uint64_t shm_free_bytes();
// What may yet be taken of /dev/shm, of this process's control group and of the machine, with a
// margin for others in each. It is negative if a margin has been eaten into.
std::int64_t spare_memory();
// Fails with kNoSpace if `size` more bytes would leave too little of one of those for anything
// else to go on.
Status require_room_to_grow(const std::string& what, std::uint64_t size);
// Fails with kNoSpace if backing so many bytes would call the OOM killer: they are more than this
// process's control group has left, or than the machine has.
Status require_memory_for(const std::string& what, std::uint64_t size);
// Tries one huge page in /dev/shm, and leaves nothing behind.
bool probe_huge_pages();

}  // namespace spillway::segment
