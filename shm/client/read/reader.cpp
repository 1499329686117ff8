#include "spillway/reader.hpp"

#include <fmt/format.h>

#include <cstring>

#include "iouring/format/location.hpp"
#include "shm/client/read/disk_reads.hpp"
#include "shm/client/read/get.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/store/statistics/disk_traffic.hpp"
#include "spillway/client.hpp"

namespace spillway {

using iouring::kFrameSize;

struct StreamReader::State {
  detail::Session& session;  // Kept alive by the hold.
  detail::Pin hold;
  std::uint64_t size;
  TypeTag type;
  std::uint64_t position = 0;
  std::vector<std::byte> frame = {};
  std::optional<std::uint64_t> buffered_frame = {};
  store::BlockRead counted{session.segment, session.tenure().slot};

  Status read_frames(std::uint64_t first, std::span<std::byte> into) {
    return detail::read_frames(session, hold.entry(), first, into, nullptr, &counted);
  }

  // Each of these copies a first part of `into`, and returns its length.

  // A view lasts only for the copy, so that an idle reader does not get in compaction's way.
  Result<std::size_t> copy_if_resident(std::span<std::byte> into) const {
    into = into.first(std::min(into.size(), detail::kLongestUnaskedCopy));
    detail::give_way_to_compaction(session.segment, hold.entry());
    const detail::Pin view = detail::add_pin(session, hold.entry(), detail::Pin::Kind::kView);
    const auto state = detail::await_at_rest(session, view.entry());
    if (!state) return state.status();
    if (!state->has(store::BlockState::kResident)) return std::size_t{0};
    std::memcpy(
        into.data(),
        session.segment.read_only(session.segment.keys[view.entry()].extent.start + position),
        into.size());
    return into.size();
  }

  Result<std::size_t> copy_from_disk(std::span<std::byte> into) {
    const std::uint64_t index = position / kFrameSize;
    const std::uint64_t skip = position % kFrameSize;
    const std::size_t whole =
        position + into.size() == size ? into.size() : alloc::round_down(into.size(), kFrameSize);
    if (buffered_frame != index) {
      if (skip == 0 && whole > 0) {
        if (Status read = read_frames(index, into.first(whole)); !read) return read;
        return whole;
      }
      buffered_frame.reset();
      frame.resize(std::min(kFrameSize, size - index * kFrameSize));
      if (Status read = read_frames(index, frame); !read) return read;
      buffered_frame = index;
    }
    const std::size_t count = std::min(into.size(), frame.size() - skip);
    std::memcpy(into.data(), &frame[skip], count);
    return count;
  }
};

StreamReader::StreamReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
StreamReader::StreamReader(StreamReader&& other) noexcept = default;
StreamReader& StreamReader::operator=(StreamReader&& other) noexcept {
  const StreamReader ended(std::exchange(state_, std::move(other.state_)));
  return *this;
}
StreamReader::~StreamReader() {
  if (state_ && !state_->session.inherited()) state_->counted.finish();
}

Result<std::size_t> StreamReader::read(std::span<std::byte> into) {
  if (!state_) return detail::spent_handle("reader");
  if (state_->session.inherited()) return detail::Session::inherited_handle();
  const std::uint64_t start = position();
  into = into.first(std::min(into.size(), size() - start));
  while (!into.empty()) {
    Result<std::size_t> copied = state_->copy_if_resident(into);
    if (copied && *copied == 0) copied = state_->copy_from_disk(into);
    if (copied && *copied < into.size() && state_->session.interrupted())
      copied = segment::Deadline::interruption();
    if (!copied) {
      state_->position = start;  // So that a retry loses nothing.
      return detail::counted(state_->session, detail::Operation::kGet, std::move(copied));
    }
    state_->position += *copied;
    into = into.subspan(*copied);
  }
  if (position() == size()) state_->counted.finish();
  return position() - start;
}

Status StreamReader::seek(std::uint64_t position) {
  if (!state_) return detail::spent_handle("reader");
  if (position > size())
    return {Code::kInvalidArgument,
            fmt::format("cannot seek to {} in a block of {} bytes", position, size())};
  state_->position = position;
  return {};
}

std::uint64_t StreamReader::position() const { return state_ ? state_->position : 0; }
std::uint64_t StreamReader::size() const { return state_ ? state_->size : 0; }
TypeTag StreamReader::type() const { return state_ ? state_->type : kRawBytes; }

Result<StreamReader> Client::open_stream(std::string_view name, Timeout wait) const {
  const auto session = attachment_->session();
  if (!session) return session.status();
  auto hold = detail::use_block(**session, name, detail::Pin::Kind::kHold,
                                {.wait = wait, .promote = false});
  if (!hold) return detail::counted(**session, detail::Operation::kGet, hold.status());
  const segment::Segment& segment = (*session)->segment;
  const alloc::Id id = hold->entry();
  using State = detail::Access::StateOf<StreamReader>::Type;
  return detail::Access::make<StreamReader>(std::make_unique<State>(State{
      **session, std::move(*hold), segment.keys[id].extent.length(), segment.entries[id].type}));
}

}  // namespace spillway
