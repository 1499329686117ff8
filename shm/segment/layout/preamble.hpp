#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "shm/segment/sync/signal.hpp"
#include "spillway/status.hpp"

namespace spillway::segment {

inline constexpr std::uint64_t kMagic = 0x5941574c4c495053;  // "SPILLWAY", little-endian.

// Of Preamble::stop_requested. Only a persistent store tells them apart.
inline constexpr std::uint32_t kStop = 1;
inline constexpr std::uint32_t kStopWithoutFlush = 2;

enum class Life : std::uint32_t { kStarting, kServing, kStopped };

// The segment's first bytes. Their shape is the same in every layout version, as is the
// coordinator's lock on byte 0, so that any release can stop any store.
struct Preamble {
  std::uint64_t magic;
  std::uint32_t layout_version;
  std::atomic<Life> life;
  Signal doorbell;  // Wakes the coordinator.
  std::atomic<std::uint32_t> stop_requested;
  std::array<char, 40> id_text;              // A UUID.
  std::array<char, 16320> directories_text;  // Absolute paths, each ended by a NUL.

  std::string id() const;
  std::vector<std::string> spill_directories() const;
  // Fills in a zeroed preamble. Fails if the paths do not fit.
  Status describe(const std::string& uuid, const std::vector<std::string>& directories);
};
static_assert(sizeof(Preamble) == 16384 && offsetof(Preamble, id_text) == 24,
              "the preamble never changes");

}  // namespace spillway::segment
