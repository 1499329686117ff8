#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "iouring/spill_store.hpp"
#include "shm/coordinator/disk/write_budget.hpp"
#include "shm/segment/sync/deadline.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// A copy that a row has named and names no more.
struct GivenUp {
  iouring::Location copy;
  std::uint32_t name_hash;
};

// Writes the live records of thin packs again, densely, a batch at a time. A row changes to its new
// copy in one transaction once that is written, so a kill leaves only copies that no row names.
class Repacker {
 public:
  // Old copies are added to `given_up`, and new ones that came too late to `unwanted`.
  Repacker(const segment::Segment& segment, iouring::SpillStore& disk,
           std::vector<GivenUp>& given_up, std::vector<iouring::Location>& unwanted)
      : segment_(segment), disk_(disk), given_up_(given_up), unwanted_(unwanted) {}

  // Enters a batch's new copies, and fills the next.
  Status exchange(store::Lock& lock, const segment::WaitLimit& wait_limit);
  // Without the lock, and before the disk's poll.
  void submit();
  // After it. Starts a round when one is due, and at once for a write that lacks room. `at_rest`:
  // no copy is about to be released.
  void look(const WriteBudget& budget, bool at_rest);
  // For a write that would be refused, while at rest. Says whether a round has begun.
  bool try_last_resort();

  bool has_more() const;
  bool is_at_work() const { return state_ != State::kIdle; }
  bool wants_a_round() const { return !retry_at_ && !lacks_room_ && disk_.has_thin_packs(); }
  std::uint64_t rounds_begun() const { return rounds_begun_; }
  std::optional<segment::Clock::time_point> due() const;

 private:
  // idle -> listing -> (empty -> filled -> writing -> empty)* -> idle
  enum class State : std::uint8_t { kIdle, kListing, kEmpty, kFilled, kWriting };

  struct Listed {
    std::uint64_t position;  // The file above the offset.
    store::Id id;
  };
  struct Job {
    store::Id id = store::kNil;
    iouring::Location old;
    std::string name;
    std::size_t offset = 0;  // In the buffer.
    std::size_t size = 0;
    iouring::WriteRequest write = {};
  };

  bool batch_has_ended() const { return counts_.requests_done == jobs_.size(); }
  bool begin_round(const iouring::RepackingNeed& need);
  void list_some();
  Status fill(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Status record(store::Lock& lock, const segment::WaitLimit& wait_limit);
  void end_round();

  const segment::Segment& segment_;
  iouring::SpillStore& disk_;
  std::vector<GivenUp>& given_up_;
  std::vector<iouring::Location>& unwanted_;
  State state_ = State::kIdle;
  std::uint64_t rounds_begun_ = 0;
  std::vector<std::uint32_t> packs_;  // Sorted.
  std::uint64_t unlisted_bytes_ = 0;  // Of their live copies.
  store::Id next_row_ = store::kNil;
  std::vector<Listed> listed_;  // The next to move is last.
  std::vector<Job> jobs_;
  std::size_t recorded_ = 0;
  std::vector<std::byte> buffer_;
  iouring::RequestCounts counts_;
  std::optional<segment::Clock::time_point> start_at_;
  std::optional<segment::Clock::time_point> reconsider_at_;
  bool lacks_room_ = false;
  Status failure_;                 // Of this round.
  std::uint64_t retry_below_ = 0;  // With fewer live bytes, a round may find room.
  std::optional<segment::Clock::time_point> retry_at_;
  segment::Clock::duration retry_pause_{};
};

}  // namespace spillway::coordinator
