#include "shm/client/disk_transfer.hpp"

#include <cstring>
#include <deque>

#include "shm/store/transit.hpp"

namespace spillway::detail {
namespace {

constexpr std::size_t kFramesAtOnce = 4;

using Op = segment::TransitCell::Op;

class Transfer {
 public:
  Transfer(Session& session, Id block, Op op, std::uint64_t first_frame)
      : session_(session),
        segment_(session.segment),
        block_(block),
        op_(op),
        first_frame_(first_frame) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    if (session_.inherited()) return;  // The cells are the parent's.
    for (const Frame& frame : under_way_)
      store::leave_transit(segment_, frame.cell, session_.tenure().slot);
  }

  // One of `from` and `into` is null.
  Status run(const std::byte* from, std::byte* into, std::uint64_t size) {
    if (session_.inherited()) return Session::inherited_handle();
    const segment::Deadline deadline(session_.patience());
    std::uint64_t at = 0;
    do {
      // A disk that keeps up never makes us wait, which is where the hook is otherwise asked.
      if (deadline.interrupted()) return segment::Deadline::interruption();
      const Result<std::size_t> cell = free_cell(into);
      if (!cell) return cell.status();
      submit({*cell, at, std::min(kFrameSize, size - at)}, from);
      at += kFrameSize;
    } while (at < size);
    while (!under_way_.empty()) {
      if (Status finished = finish_oldest(into); !finished) return finished;
    }
    return {};
  }

 private:
  struct Frame {
    std::size_t cell;
    std::uint64_t at;
    std::uint64_t length;
  };

  // Waits for a cell only while it has none, so two transfers cannot block each other.
  Result<std::size_t> free_cell(std::byte* into) {
    std::optional<std::size_t> cell;
    const auto claim = [&] {
      return (cell = store::claim_transit(segment_, session_.tenure().slot)).has_value();
    };
    while (under_way_.size() >= kFramesAtOnce || !claim()) {
      const Status waited =
          under_way_.empty()
              ? session_.await_coordinator(segment_.control.transit_changed, Wait::kDisk, claim)
              : finish_oldest(into);
      if (!waited) return waited;
      if (cell) break;
    }
    return *cell;
  }

  void submit(const Frame& frame, const std::byte* from) {
    under_way_.push_back(frame);
    if (from != nullptr)
      std::memcpy(segment_.transit_buffer(frame.cell).data(), from + frame.at, frame.length);
    segment::TransitCell& cell = segment_.transit[frame.cell];
    cell.block = block_;
    cell.op = op_;
    cell.frame = first_frame_ + frame.at / kFrameSize;
    cell.length = static_cast<std::uint32_t>(frame.length);
    store::submit_transit(segment_, frame.cell);
  }

  Status finish_oldest(std::byte* into) {
    const Frame frame = under_way_.front();
    const segment::TransitCell& cell = segment_.transit[frame.cell];
    Status status = session_.await_coordinator(segment_.control.transit_changed, Wait::kDisk, [&] {
      return store::stage_of(cell) == store::TransitStage::kDone;
    });
    if (status) status = store::transit_result(cell);
    if (!status) return status;
    if (into != nullptr)
      std::memcpy(into + frame.at, segment_.transit_buffer(frame.cell).data(), frame.length);
    under_way_.pop_front();
    store::leave_transit(segment_, frame.cell, session_.tenure().slot);
    return {};
  }

  Session& session_;
  const segment::Segment& segment_;
  Id block_;
  Op op_;
  std::uint64_t first_frame_;
  std::deque<Frame> under_way_;
};

}  // namespace

Status write_frames(Session& session, Id draft, std::uint64_t first_frame,
                    std::span<const std::byte> bytes, bool ends_block) {
  const bool whole = ends_block && first_frame == 0 && bytes.size() <= kFrameSize;
  if (whole || !bytes.empty()) {
    Transfer transfer(session, draft, whole ? Op::kWriteWhole : Op::kWriteFrame, first_frame);
    if (Status written = transfer.run(bytes.data(), nullptr, bytes.size()); !written)
      return written;
  }
  // The seal comes next, and cannot be taken back.
  if (ends_block && segment::Deadline(session.patience()).interrupted_now())
    return segment::Deadline::interruption();
  return {};
}

Status read_frames(Session& session, Id block, std::uint64_t first_frame,
                   std::span<std::byte> into) {
  return Transfer(session, block, Op::kRead, first_frame).run(nullptr, into.data(), into.size());
}

}  // namespace spillway::detail
