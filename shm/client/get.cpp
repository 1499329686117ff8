#include "shm/client/get.hpp"

#include "shm/client/access.hpp"
#include "shm/client/admission.hpp"
#include "shm/client/attachment.hpp"
#include "shm/client/disk_transfer.hpp"
#include "shm/client/failures.hpp"
#include "shm/store/expiry.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/life.hpp"
#include "shm/store/memory.hpp"
#include "shm/store/stamps.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// Asks the coordinator to read a pinned block back into its pool, and says whether it will.
Result<bool> start_promotion(SessionLock& locked, Id id) {
  const segment::BlockEntry& entry = locked.entry(id);
  const auto wanted = [&] {
    return entry.phase() == segment::Phase::kSealed && entry.place() == segment::Place::kNone &&
           traits(entry.level).memory;
  };
  if (!wanted()) return false;
  const std::uint64_t charge = locked.segment.keys[id].extent.size();
  const alloc::Ledger& ledger = locked.segment.pool(entry.pool).ledger;
  const Id spared = store::spared_by(store::group_of(locked.segment, id));
  const Result<Room> room = make_room(locked, {entry.pool, spared, charge}, [&] {
    return wanted() ? ledger.storage_shortfall(charge) : std::nullopt;
  });
  // A full disk must not make a spilled block unreadable: it is then read without promotion.
  if (!room && !locked.held()) return room.status();
  if (!room || *room != Room::kMade) return false;
  store::start_restore(locked, id);
  return true;
}

// Returns how many it started. They are pinned, so the later ones do not evict the earlier.
Result<std::size_t> start_promotions(Session& session, std::span<const Id> ids) {
  SessionLock locked(session);
  if (Status status = locked.lock(); !status) return status;
  std::size_t started = 0;
  for (const Id id : ids) {
    const Result<bool> promoting = start_promotion(locked, id);
    if (!promoting) return promoting.status();
    started += *promoting ? 1 : 0;
    if (Status paced = locked.pace(2); !paced) return paced;
  }
  return started;
}

struct PrivateCopies {
  std::vector<std::unique_ptr<PrivateBuffer>>
      buffers;       // By the pin's index. Each is whole and read-only, or null.
  Status cut_short;  // By a wait that failed.
};

// Gives a buffer to each of those pins, if it can.
void map_copies(Session& session, std::span<const Result<Pin>> pins,
                std::span<const std::size_t> indexes,
                std::span<std::unique_ptr<PrivateBuffer>> copies) {
  constexpr std::size_t kLargestMappedTogether = 64 * kKiB;
  std::vector<std::size_t> small;
  std::vector<std::size_t> sizes;
  for (const std::size_t index : indexes) {
    const std::size_t size = session.segment.keys[pins[index]->entry()].extent.length();
    if (size <= kLargestMappedTogether) {
      small.push_back(index);
      sizes.push_back(size);
    } else if (auto buffer = PrivateBuffer::map(session, size)) {
      copies[index] = std::move(*buffer);
    }
  }
  if (small.empty()) return;
  auto buffers = PrivateBuffer::map_together(session, sizes);
  for (std::size_t at = 0; at < buffers.size(); ++at) copies[small[at]] = std::move(buffers[at]);
}

// Reads together the pinned blocks that are neither in a pool nor on their way there. One that
// fails gets no copy, and is left to a single read, which says why.
PrivateCopies copy_from_disk(Session& session, std::span<const Result<Pin>> pins) {
  std::vector<std::size_t> on_disk;
  for (std::size_t index = 0; index < pins.size(); ++index) {
    if (!pins[index]) continue;
    const BlockState state = store::state_of(session.segment, pins[index]->entry());
    if (!state.has(BlockState::kResident) && !state.has(BlockState::kComing) &&
        !state.has(BlockState::kWithdrawn)) {
      on_disk.push_back(index);
    }
  }
  std::vector<std::unique_ptr<PrivateBuffer>> copies(pins.size());
  map_copies(session, pins, on_disk, copies);
  std::vector<BlockRead> reads;
  for (const std::size_t index : on_disk) {
    if (copies[index]) reads.push_back({pins[index]->entry(), copies[index]->bytes()});
  }
  Status status = read_blocks(session, reads);
  auto read = reads.begin();
  for (auto& copy : copies) {
    if (copy && (read++)->frames_missing != 0) copy.reset();
  }
  PrivateBuffer::make_read_only(copies);
  return {std::move(copies), std::move(status)};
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
  store::touch(session.segment, id);
  const BlockState state = store::state_of(session.segment, id);
  const bool in_memory =
      state.has(BlockState::kResident) || session.segment.control.move.block == id;
  ++(in_memory ? session.slot.memory_hits : session.slot.disk_hits);
  if (in_memory || state.has(BlockState::kComing) || !options.promote) return pin;

  SessionLock locked(session);
  if (Status status = locked.lock(); !status) return status;
  if (const Result<bool> started = start_promotion(locked, id); !started) return started.status();
  return pin;
}

Result<View> get_view(Session& session, std::string_view name, const GetOptions& options) {
  Result<Pin> pin = use_block(session, name, Pin::Kind::kView, options);
  if (!pin) return counted(session, Operation::kGet, pin.status());
  return counted(session, Operation::kGet,
                 view_wherever(session, std::move(*pin), options.shared_only));
}

}  // namespace detail

using detail::BlockState;
using detail::counted;
using detail::Operation;
using detail::Pin;

[[gnu::flatten]] Result<View> Client::get(std::string_view name, const GetOptions& options) const {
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
  std::vector<alloc::Id> spilled;
  Status fatal = attached.status();
  const auto started = segment::Clock::now();
  for (const std::string& name : names) {
    if (!fatal) break;
    const auto waited = options.wait == Timeout::zero()
                            ? Timeout::zero()
                            : std::chrono::floor<Timeout>(segment::Clock::now() - started);
    const Timeout wait = segment::rest_of(options.wait, waited);
    const Result<Pin>& pin = pins.emplace_back(
        detail::use_block(**attached, name, Pin::Kind::kView, {.wait = wait, .promote = false}));
    if (pin.code() == Code::kInterrupted || pin.code() == Code::kNoStore) fatal = pin.status();
    if (pin && !store::state_of((*attached)->segment, pin->entry()).has(BlockState::kResident))
      spilled.push_back(pin->entry());
  }
  if (fatal && options.promote && !spilled.empty())
    fatal = detail::start_promotions(**attached, spilled).status();
  auto [copies, cut_short] = fatal && !options.shared_only && !spilled.empty()
                                 ? detail::copy_from_disk(**attached, pins)
                                 : detail::PrivateCopies();

  std::vector<Result<View>> views;
  views.reserve(names.size());
  for (Result<Pin>& pin : pins) {
    if (!pin || !fatal) {
      views.emplace_back(pin ? fatal : pin.status());
      continue;
    }
    if (const std::size_t index = views.size(); index < copies.size() && copies[index]) {
      const std::size_t size = copies[index]->bytes().size();
      views.emplace_back(detail::view_of_read_only(
          std::move(copies[index]), size, (*attached)->segment.entries[pin->entry()].type));
      continue;
    }
    if (!cut_short &&
        !store::state_of((*attached)->segment, pin->entry()).has(BlockState::kResident)) {
      views.emplace_back(fatal = cut_short);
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
