#pragma once

#include <cstdint>

namespace spillway::coordinator {

// How many bytes the disk may take on in the next pass. Only a persistent store has limits.
struct Ration {
  std::uint64_t writes = UINT64_MAX;
  std::uint64_t repacking = UINT64_MAX;  // With 0, no round starts.
  bool hurried = false;                  // A round starts without a pause.
};

// Deals out one pass's ration of writes.
class WriteGate {
 public:
  void open(std::uint64_t bytes) { left_ = bytes; }
  void begin_pass() { held_ = 0; }

  // A write that is not let through asks again in each pass.
  bool lets_through(std::uint64_t bytes) {
    const bool fits = bytes <= left_;
    if (fits) {
      left_ -= bytes;
    } else {
      held_ += bytes;
    }
    return fits;
  }
  std::uint64_t held() const { return held_; }
  bool has_opened_for_held() const { return held_ != 0 && held_ <= left_; }

 private:
  std::uint64_t left_ = UINT64_MAX;
  std::uint64_t held_ = 0;
};

}  // namespace spillway::coordinator
