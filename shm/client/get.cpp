#include "shm/client/get.hpp"

#include "shm/client/access.hpp"
#include "shm/client/attachment.hpp"
#include "shm/client/disk_reads.hpp"
#include "shm/client/failures.hpp"
#include "shm/client/promotion.hpp"
#include "shm/store/disk_copies.hpp"
#include "shm/store/expiry.hpp"
#include "shm/store/stamps.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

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

// By the pin's index, a whole and read-only copy of each block that is not in a pool, or null. A
// read that fails takes the place of its pin.
std::vector<std::unique_ptr<PrivateBuffer>> copy_from_disk(Session& session,
                                                           std::span<Result<Pin>> pins,
                                                           std::span<const std::size_t> spilled) {
  std::vector<std::size_t> on_disk;
  for (const std::size_t index : spilled) {
    if (pins[index] &&
        session.segment.entries[pins[index]->entry()].place() == segment::Place::kNone)
      on_disk.push_back(index);
  }
  std::vector<std::unique_ptr<PrivateBuffer>> copies(pins.size());
  map_copies(session, pins, on_disk, copies);
  Status fatal;
  for (const std::size_t index : on_disk) {
    if (!copies[index]) continue;
    if (fatal && session.interrupted()) fatal = segment::Deadline::interruption();
    const Status read =
        fatal ? read_frames(session, pins[index]->entry(), 0, copies[index]->bytes()) : fatal;
    if (read) continue;
    if (ends_batch(read)) fatal = read;
    pins[index] = read;
    copies[index].reset();
  }
  PrivateBuffer::make_read_only(copies);
  return copies;
}

// Starts the disk on them all, and then promotes one after another.
Status restore_many(Session& session, std::span<Result<Pin>> pins,
                    std::span<const std::size_t> spilled, const GetOptions& options) {
  std::vector<Id> ids;
  for (const std::size_t index : spilled) ids.push_back(pins[index]->entry());
  store::read_ahead(session.segment, ids, session.patience());
  for (std::size_t at = 0; options.promote && at < spilled.size(); ++at) {
    if (session.interrupted()) return segment::Deadline::interruption();
    Status promoted = promote(session, ids[at], options.shared_only);
    if (ends_batch(promoted)) return promoted;
    if (!promoted) pins[spilled[at]] = std::move(promoted);
  }
  return {};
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
  if (in_memory || !options.promote) return pin;
  const bool insists = options.shared_only || kind == Pin::Kind::kHold;
  if (Status promoted = promote(session, id, insists); !promoted) return promoted;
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
  std::vector<std::size_t> spilled;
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
      spilled.push_back(pins.size() - 1);
  }
  std::vector<std::unique_ptr<detail::PrivateBuffer>> copies;
  if (fatal && !spilled.empty()) {
    fatal = detail::restore_many(**attached, pins, spilled, options);
    if (fatal && !options.shared_only) copies = detail::copy_from_disk(**attached, pins, spilled);
  }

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
    views.push_back(detail::view_wherever(**attached, std::move(*pin), options.shared_only));
    if (detail::ends_batch(views.back().status())) fatal = views.back().status();
  }
  while (views.size() < names.size()) views.emplace_back(fatal);
  if (attached) detail::count_failures(**attached, views);
  return views;
}

}  // namespace spillway
