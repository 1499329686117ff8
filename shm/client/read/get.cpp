#include "shm/client/read/get.hpp"

#include "shm/client/read/disk_reads.hpp"
#include "shm/client/read/promotion.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/store/disk/read_batch.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/statistics/hits.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// Makes the private copies of one batch, which are read-only once it has gone. Small ones share
// buffers, since mapping and unmapping each would take longer than reading it.
class PrivateCopies {
 public:
  PrivateCopies(Session& session, std::span<const Id> ids) : session_(session) {
    for (const Id id : ids) shared_bytes_left_ += shared_size_of(id);
  }
  PrivateCopies(const PrivateCopies&) = delete;
  PrivateCopies& operator=(const PrivateCopies&) = delete;
  ~PrivateCopies() { finish_buffer(); }

  // One of these two is called for each of the blocks.
  void skip(Id id) { shared_bytes_left_ -= shared_size_of(id); }
  Result<View> read(Id id, store::ReadBatch& batch) {
    const std::size_t size = session_.segment.keys[id].extent.length();
    const std::size_t room = shared_size_of(id);
    const TypeTag type = session_.segment.entries[id].type;
    const std::size_t wanted = room == 0 ? size : std::min(shared_bytes_left_, kSharedBuffer);
    skip(id);
    if (room == 0 || room > unused_.size()) {
      Result<std::unique_ptr<PrivateBuffer>> buffer = PrivateBuffer::map(session_, wanted);
      if (!buffer) return buffer.status();
      if (room == 0) {
        if (Status read = read_frames(session_, id, 0, (*buffer)->bytes(), &batch); !read)
          return read;
        return view_of_copy(std::move(*buffer), size, type);
      }
      finish_buffer();
      shared_ = buffer->release();
      unused_ = shared_->bytes();
    }
    const std::span<std::byte> bytes = unused_.first(size);
    if (Status read = read_frames(session_, id, 0, bytes, &batch); !read) return read;
    unused_ = unused_.subspan(room);
    return Access::make<View>(Pin(shared_->add_owner()), bytes, type);
  }

 private:
  // One view that lives on keeps this much.
  static constexpr std::size_t kSharedBuffer = 64 * kKiB;
  static constexpr std::size_t kViewAlignment = 64;

  // 0 if it gets a buffer of its own.
  std::size_t shared_size_of(Id id) const {
    const std::size_t size = std::max<std::size_t>(session_.segment.keys[id].extent.length(), 1);
    return size <= kSharedBuffer / 2 ? alloc::round_up(size, kViewAlignment) : 0;
  }
  void finish_buffer() {
    if (shared_ == nullptr) return;
    shared_->make_read_only();
    std::exchange(shared_, nullptr)->release();
  }

  Session& session_;
  std::size_t shared_bytes_left_ = 0;
  PrivateBuffer* shared_ = nullptr;
  std::span<std::byte> unused_;
};

// Promotes each of the `spilled` pins, or else puts a copy at its index in `copies`. A failure
// takes the place of its pin. That of a promotion is returned if it ends the batch.
Status read_many(Session& session, std::span<Result<Pin>> pins,
                 std::span<const std::size_t> spilled, const GetOptions& options,
                 std::span<std::optional<View>> copies) {
  std::vector<Id> ids;
  for (const std::size_t index : spilled) ids.push_back(pins[index]->entry());
  store::ReadBatch batch(session.segment, session.wait_limit(),
                         store::ReadBatch::LongRuns::kFillTheCache);
  batch.add(ids);
  PrivateCopies private_copies(session, ids);
  Status can_copy;
  for (const std::size_t index : spilled) {
    if (session.interrupted()) return segment::Deadline::interruption();
    if (!can_copy) {
      pins[index] = can_copy;
      continue;
    }
    const Id id = batch.next();
    Status status = options.promote ? promote(session, id, options.shared_only, &batch) : Status();
    if (ends_batch(status)) return status;
    if (!status || options.shared_only ||
        session.segment.entries[id].place() != segment::Place::kNone) {
      private_copies.skip(id);
    } else if (Result<View> copy = private_copies.read(id, batch)) {
      copies[index] = std::move(*copy);
    } else {
      status = copy.status();
      if (status.code() == Code::kInterrupted) return status;
      if (ends_batch(status)) can_copy = status;
    }
    if (!status) pins[index] = std::move(status);
  }
  return {};
}

// Stamps the block too. Says whether it is in memory.
bool count_hit(const Session& session, Id id, const GetOptions& options) {
  const store::Found block{id, store::state_of(session.segment, id)};
  if (block.state.has(BlockState::kResident) || session.segment.control.move.block == id) {
    auto& hits = store::memory_hits_of(session.segment, session.tenure().slot, block);
    store::count_memory_hit(session.segment, hits, id);
    return true;
  }
  store::count_disk_hit(session.segment, session.tenure().slot, block,
                        options.promote ? store::Promotes::kYes : store::Promotes::kNo);
  return false;
}

// The failure that ends a batch counts once, though the remaining names all get it.
void count_failures(const Session& session, std::span<const Result<View>> views) {
  bool ended = false;
  for (const Result<View>& view : views) {
    if (view || (ended && ends_batch(view.status()))) continue;
    if (count_failure(session, Operation::kGet, view.status())) ended |= ends_batch(view.status());
  }
}

}  // namespace

Result<Pin> use_block(Session& session, std::string_view name, Pin::Kind kind,
                      const GetOptions& options) {
  Result<Pin> pin = pin_block(session, name, kind, options.wait);
  if (!pin) return pin;
  const Id id = pin->entry();
  if (count_hit(session, id, options) || !options.promote) return pin;
  const bool insists = options.shared_only || kind == Pin::Kind::kHold;
  if (Status promoted = promote(session, id, insists); !promoted) return promoted;
  return pin;
}

Result<View> get_view(Session& session, std::string_view name, const GetOptions& options) {
  Result<Pin> pin = use_block(session, name, Pin::Kind::kView, options);
  if (!pin) return counted(session, Operation::kGet, std::move(pin).status());
  return counted(session, Operation::kGet,
                 view_wherever(session, std::move(*pin), options.shared_only));
}

}  // namespace detail

using detail::BlockState;
using detail::counted;
using detail::Operation;
using detail::Pin;

[[gnu::hot, gnu::flatten]] Result<View> Client::get(std::string_view name,
                                                    const GetOptions& options) const {
  const auto attached = attachment_->session();
  if (!attached) return attached.status();
  return detail::get_if_resident(
      **attached, name, [](View&& view) -> Result<View> { return std::move(view); },
      [&] { return detail::get_view(**attached, name, options); });
}

Result<Hold> Client::hold(std::string_view name, const GetOptions& options) const {
  const auto session = attachment_->session();
  if (!session) return session.status();
  Result<Pin> pin = detail::use_block(**session, name, Pin::Kind::kHold, options);
  if (!pin) return counted(**session, Operation::kGet, pin.status());
  if (options.promote) {
    if (const auto state = detail::await_at_rest(**session, pin->entry()); !state)
      return counted(**session, Operation::kGet, state.status());
  }
  return detail::Access::make<Hold>(std::move(*pin));
}

Result<std::size_t> Client::prefetch(std::span<const std::string> names) const {
  const auto attached = attachment_->session();
  if (!attached) return attached.status();
  detail::Session& session = **attached;

  std::vector<Pin> holds;
  std::vector<alloc::Id> ids;
  for (const std::string& name : names) {
    if (Status valid = store::validate_name(name, "block"); !valid) return valid;
    if (!contains(name)) continue;
    Result<Pin> hold = detail::pin_block(session, name, Pin::Kind::kHold, Timeout::zero());
    if (!hold && hold.code() != Code::kNotFound)
      return counted(session, Operation::kGet, hold.status());
    if (hold) ids.push_back(holds.emplace_back(std::move(*hold)).entry());
  }
  return counted(session, Operation::kGet, detail::start_promotions(session, ids));
}

std::vector<Result<View>> Client::get_many(std::span<const std::string> names,
                                           const GetOptions& options) const {
  const auto attached = attachment_->session();
  std::vector<Result<Pin>> pins;
  std::vector<std::size_t> spilled;
  Status fatal = attached.status();
  const auto started = segment::Clock::now();
  for (const std::string& name : names) {
    if (!fatal) break;
    const auto waited = options.wait == Timeout::zero()
                            ? Timeout::zero()
                            : std::chrono::floor<Timeout>(segment::Clock::now() - started);
    const Timeout wait = segment::rest_of(options.wait, waited);
    const Result<Pin>& pin =
        pins.emplace_back(detail::pin_block(**attached, name, Pin::Kind::kView, wait));
    if (pin) detail::count_hit(**attached, pin->entry(), options);
    if (pin.code() == Code::kInterrupted || pin.code() == Code::kNoStore) fatal = pin.status();
    if (pin && !store::state_of((*attached)->segment, pin->entry()).has(BlockState::kResident))
      spilled.push_back(pins.size() - 1);
  }
  std::vector<std::optional<View>> copies(spilled.empty() ? 0 : pins.size());
  if (fatal && !spilled.empty())
    fatal = detail::read_many(**attached, pins, spilled, options, copies);

  std::vector<Result<View>> views;
  views.reserve(names.size());
  for (Result<Pin>& pin : pins) {
    if (!pin || !fatal) {
      views.emplace_back(pin ? fatal : pin.status());
      continue;
    }
    if (const std::size_t index = views.size(); index < copies.size() && copies[index]) {
      views.emplace_back(std::move(*copies[index]));
      continue;
    }
    views.push_back(detail::view_wherever(**attached, std::move(*pin), options.shared_only));
    if (detail::ends_batch(views.back().status())) fatal = views.back().status();
  }
  while (views.size() < names.size()) views.emplace_back(fatal);
  if (attached) detail::count_failures(**attached, views);
  return views;
}

}  // namespace spillway
