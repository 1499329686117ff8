#pragma once

#include <cstdint>

namespace spillway::coordinator {

// Writers can replace a persistent store's blocks faster than commits and repacking give the old
// copies' space back. So a write that would pass the budget waits while any space is on its way
// back. Until the first update() there is no budget, as in a scratch store.
class WriteBudget {
 public:
  struct Usage {
    std::uint64_t live = 0;  // The records of all blocks, written or not.
    std::uint64_t used = 0;
    std::uint64_t being_written = 0;
    bool space_is_returning = false;   // Without a further write, or round of repacking.
    bool round_is_unfinished = false;  // Its packs still have old copies of replaced blocks.
    bool wants_repacking = false;
  };
  // Once in each pass, after the writes have asked.
  void update(const Usage& now);

  // A write that is not admitted asks again in each pass.
  void begin_pass() { waiting_ = 0; }
  bool admits(std::uint64_t bytes);
  std::uint64_t waiting_bytes() const { return waiting_; }
  bool has_room_for_waiting() const { return waiting_ != 0 && waiting_ <= room_; }

  // As of the last update().
  bool is_spent() const { return spent_; }
  bool round_is_unfinished() const { return round_is_unfinished_; }
  // The live bytes that a round of repacking may move. With 0, none starts.
  std::uint64_t room_to_repack() const { return room_to_repack_; }

 private:
  std::uint64_t budget_ = UINT64_MAX;
  std::uint64_t used_ = 0;
  std::uint64_t room_ = UINT64_MAX;
  std::uint64_t room_to_repack_ = UINT64_MAX;
  std::uint64_t waiting_ = 0;
  bool spent_ = false;
  bool round_is_unfinished_ = false;
};

}  // namespace spillway::coordinator
