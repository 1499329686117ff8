#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>

// On 32 bits of shared memory. The standard library's waits work only within a process.
namespace spillway::segment {

// Returns at once unless the word is `expected`, and may return early.
inline void futex_wait(void* word, std::uint32_t expected,
                       std::optional<std::chrono::nanoseconds> limit) {
  const auto count = limit.value_or(std::chrono::nanoseconds()).count();
  const timespec span{count / 1'000'000'000, count % 1'000'000'000};
  ::syscall(SYS_futex, word, FUTEX_WAIT, expected, limit ? &span : nullptr);
}

// Returns how many it woke.
inline long futex_wake(void* word, int most) {
  return ::syscall(SYS_futex, word, FUTEX_WAKE, most);
}

}  // namespace spillway::segment
