#include "spillway/writer.hpp"

#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/client/write/draft.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {

void DraftDeleter::operator()(Draft* draft) const noexcept { delete draft; }

namespace {

// Runs `start` on a new draft of this name. In this order a failed draft is aborted unlocked.
template <typename Handle, typename Start>
Result<Handle> open_and_start(Attachment& attachment, std::string_view name,
                              const PutOptions& options, std::uint64_t size, Start start) {
  const auto session = attachment.session();
  if (!session) return session.status();
  DraftPtr draft = Draft::make(**session);
  SessionLock locked(**session);
  if (Status opened = draft->claim.open(locked, name, options, size); !opened)
    return counted(locked, Operation::kPut, std::move(opened));
  if (Status started = start(*draft, locked); !started)
    return counted(locked, Operation::kPut, std::move(started));
  return Access::make<Handle>(std::move(draft));
}

// The claim stays good if this fails, so that the computer can try another way.
template <typename Handle, typename Start>
Result<Handle> start_claimed(DraftPtr& draft, std::optional<TypeTag> type, Start start) {
  if (!draft) return spent_handle("claim");
  if (Status usable = draft->claim.usable(); !usable) return usable;
  SessionLock locked(draft->claim.session);
  if (Status status = locked.lock(); !status)
    return counted(locked, Operation::kPut, std::move(status));
  if (Status started = start(*draft, locked); !started)
    return counted(locked, Operation::kPut, std::move(started));
  if (type) draft->claim.type = *type;
  return Access::make<Handle>(std::move(draft));
}

template <typename Outcome>
Outcome of_a_put(const Draft& draft, Outcome outcome) {
  return counted(draft.claim.session, Operation::kPut, std::move(outcome));
}

auto in_place(std::uint64_t size) {
  return [size](Draft& draft, SessionLock& locked) { return draft.start_in_place(locked, size); };
}

auto as_stream(std::optional<std::uint64_t> expected_size) {
  return
      [=](Draft& draft, SessionLock& locked) { return draft.start_stream(locked, expected_size); };
}

}  // namespace
}  // namespace detail

using detail::of_a_put;
using detail::spent_handle;

[[gnu::hot, gnu::flatten]] Result<Writer> Client::create(std::string_view name, std::uint64_t size,
                                                         const PutOptions& options) const {
  return detail::open_and_start<Writer>(*attachment_, name, options, size, detail::in_place(size));
}

Result<StreamWriter> Client::create_stream(std::string_view name, const PutOptions& options,
                                           std::optional<std::uint64_t> expected_size) const {
  return detail::open_and_start<StreamWriter>(
      *attachment_, name, options, expected_size.value_or(0), detail::as_stream(expected_size));
}

Result<Writer> Claim::create(std::uint64_t size, std::optional<TypeTag> type) {
  return detail::start_claimed<Writer>(draft_, type, detail::in_place(size));
}

Result<StreamWriter> Claim::create_stream(std::optional<TypeTag> type) {
  return detail::start_claimed<StreamWriter>(draft_, type, detail::as_stream(std::nullopt));
}

std::span<std::byte> Writer::bytes() const {
  return draft_ ? draft_->bytes() : std::span<std::byte>();
}
bool Writer::in_shared_memory() const { return draft_ && draft_->in_shared_memory(); }
Status Writer::shrink(std::uint64_t size) {
  return draft_ ? draft_->shrink(size) : spent_handle("writer");
}
[[gnu::hot, gnu::flatten]] Status Writer::seal() {
  return draft_ ? of_a_put(*draft_, draft_->seal()) : spent_handle("writer");
}
Result<View> Writer::seal_to_view() {
  return draft_ ? of_a_put(*draft_, draft_->seal_to_view()) : spent_handle("writer");
}

Status StreamWriter::write(std::span<const std::byte> bytes) {
  return draft_ ? of_a_put(*draft_, draft_->append(bytes)) : spent_handle("writer");
}
std::uint64_t StreamWriter::size() const { return draft_ ? draft_->size() : 0; }
bool StreamWriter::in_shared_memory() const { return draft_ && draft_->in_shared_memory(); }
std::span<const std::byte> StreamWriter::written() const {
  return draft_ ? draft_->bytes() : std::span<std::byte>();
}
Status StreamWriter::seal() {
  return draft_ ? of_a_put(*draft_, draft_->seal()) : spent_handle("writer");
}
Result<View> StreamWriter::seal_to_view() {
  return draft_ ? of_a_put(*draft_, draft_->seal_to_view()) : spent_handle("writer");
}

}  // namespace spillway
