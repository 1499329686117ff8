#include "shm/client/disk_transfer.hpp"

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "shm/client/failures.hpp"
#include "shm/client/transit_supply.hpp"
#include "shm/store/transit.hpp"

namespace spillway::detail {
namespace {

using segment::TransitCell;
using Op = TransitCell::Op;

// An empty block has one empty frame.
std::uint64_t frames_in(std::uint64_t size) { return size == 0 ? 1 : (size - 1) / kFrameSize + 1; }

template <typename Byte>
std::span<Byte> frame_of(std::span<Byte> bytes, std::uint64_t index) {
  const std::span<Byte> rest = bytes.subspan(index * kFrameSize);
  return rest.first(std::min<std::size_t>(rest.size(), kFrameSize));
}

// Loads frames into cells, and keeps a few cells under way.
class Transfer {
 public:
  Transfer(Session& session, Id first_block, Op op)
      : session_(session),
        segment_(session.segment),
        op_(op),
        kind_(store::Job::Kind::kWrite),
        supply_(session, {kind_, first_block}) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    if (session_.inherited()) return;  // The cells are the parent's.
    for (const std::size_t cell : cells_)
      store::leave_transit(segment_, cell, session_.tenure().slot);
  }

  Status write(Id block, std::uint64_t frame, std::span<const std::byte> from) {
    if (Status begun = begin_cell(); !begun) return begun;
    add_part(block, frame, from.size());
    std::copy_n(from.data(), from.size(), segment_.transit_buffer(cells_.back()).data());
    submit();
    return {};
  }

  Status finish() {
    submit();
    while (!cells_.empty()) {
      if (Status finished = finish_oldest(); !finished) return finished;
    }
    return {};
  }

 private:
  static constexpr std::size_t kCellsAtOnce = 4;

  Status begin_cell() {
    if (session_.inherited()) return Session::inherited_handle();
    submit();
    // A disk that keeps up never makes us wait, which is where the hook is otherwise asked.
    if (session_.interrupted()) return segment::Deadline::interruption();
    const Result<std::size_t> cell = free_cell();
    if (!cell) return cell.status();
    cells_.push_back(*cell);
    segment_.transit[*cell].op = op_;
    segment_.transit[*cell].part_count = 0;
    loading_ = true;
    loaded_ = 0;
    return {};
  }

  Result<std::size_t> free_cell() {
    while (!cells_.empty()) {
      if (cells_.size() < kCellsAtOnce) {
        const auto cell = supply_.another(cells_.size());
        if (!cell) return cell.status();
        if (cell->has_value()) return **cell;
      }
      if (Status finished = finish_oldest(); !finished) return finished;
    }
    return supply_.first();
  }

  void add_part(Id block, std::uint64_t frame, std::size_t length) {
    TransitCell& cell = segment_.transit[cells_.back()];
    cell.parts[cell.part_count++] = {block, static_cast<std::uint32_t>(frame),
                                     static_cast<std::uint32_t>(loaded_),
                                     static_cast<std::uint32_t>(length), false};
    loaded_ += length;
  }

  void submit() {
    if (std::exchange(loading_, false)) store::submit_transit(segment_, cells_.back());
  }

  Status finish_oldest() {
    const std::size_t index = cells_.front();
    const TransitCell& cell = segment_.transit[index];
    Status status = session_.await_coordinator(
        segment_.control.transit_changed, {kind_, cell.parts[0].block},
        [&] { return store::stage_of(cell) == store::TransitStage::kDone; });
    if (status) status = store::transit_result(cell);
    if (!status) return from_the_disk(std::move(status));
    cells_.erase(cells_.begin());
    store::leave_transit(segment_, index, session_.tenure().slot);
    return {};
  }

  Session& session_;
  const segment::Segment& segment_;
  Op op_;
  store::Job::Kind kind_;
  TransitSupply supply_;
  boost::container::static_vector<std::size_t, kCellsAtOnce> cells_;  // The oldest first.
  bool loading_ = false;  // The last cell is not yet submitted.
  std::uint64_t loaded_ = 0;
};

}  // namespace

Status write_frames(Session& session, Id draft, std::uint64_t first_frame,
                    std::span<const std::byte> bytes, bool ends_block) {
  const bool whole = ends_block && first_frame == 0 && bytes.size() <= kFrameSize;
  if (whole || !bytes.empty()) {
    Transfer transfer(session, draft, whole ? Op::kWriteWhole : Op::kWriteFrame);
    for (std::uint64_t index = 0; index < frames_in(bytes.size()); ++index) {
      if (Status sent = transfer.write(draft, first_frame + index, frame_of(bytes, index)); !sent)
        return sent;
    }
    if (Status written = transfer.finish(); !written) return written;
  }
  // The seal comes next, and cannot be taken back.
  if (ends_block && segment::Deadline(session.patience()).interrupted_now())
    return segment::Deadline::interruption();
  return {};
}

}  // namespace spillway::detail
