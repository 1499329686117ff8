#include "shm/client/compute/get_or_compute.hpp"

#include "shm/client/compute/computations.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/client/write/draft.hpp"
#include "shm/store/blocks/revocation.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/statistics/holders.hpp"

namespace spillway {
namespace detail {
namespace {

// Null if the block has been sealed meanwhile.
Result<DraftPtr> await_claim(Session& session, std::string_view text, PutOptions options,
                             const ComputePolicy& policy, segment::Deadline& deadline) {
  const store::Name name(text);
  DraftPtr draft;
  Status opened;
  std::string computer;
  // Each try also reaps a dead computer, so a takeover needs no coordinator.
  const auto decided = [&] {
    opened = {};
    if (store::find_live(session.segment, name).id != kNil) return true;
    DraftPtr attempt = Draft::make(session);
    SessionLock locked(session);
    opened = attempt->claim.open(locked, text, options);
    if (opened.code() == Code::kAlreadyExists) {
      if (const Id theirs = locked.held() ? store::locate(locked, name).draft : kNil;
          theirs != kNil)
        computer = "; " + store::describe_worker(session.segment, locked.entry(theirs).writer) +
                   " is at it";
      return false;
    }
    if (!opened) return true;
    attempt->claim.forgo_replacing();
    if (policy.revocable) store::make_revocable(locked, attempt->claim.id());
    draft = std::move(attempt);
    return true;
  };

  options.replace = false;
  if (!decided()) {
    const IfClaimed choice = policy.if_claimed();
    if (choice == IfClaimed::kFail) return opened;
    options.replace = choice == IfClaimed::kComputeToo;  // Only that opens beside another draft.
    const Status waited = session.await(
        session.segment.control.name_changed[store::Locked::name_signal_index(name.hash)],
        Wait::kBlock, deadline, decided,
        [&] { return "another worker to compute block " + store::quote_name(text) + computer; });
    if (!waited) return waited;
  }
  if (!opened) return opened;
  return draft;
}

}  // namespace

Result<View> get_or_compute(const Client& client, std::string_view name,
                            const Client::Compute& compute, const PutOptions& options, Timeout wait,
                            const ComputePolicy& policy) {
  const auto session = Access::attachment_of(client).session();
  if (!session) return session.status();
  segment::Deadline deadline((*session)->wait_limit(wait));
  for (;;) {
    Result<View> view = client.get(name, {.shared_only = options.shared_only});
    // A damaged block has just lost its name, so it too can be computed again.
    if (view.code() != Code::kNotFound && view.code() != Code::kCorrupt) return view;
    Result<DraftPtr> draft = await_claim(**session, name, options, policy, deadline);
    if (!draft) return counted(**session, Operation::kPut, draft.status());
    if (*draft) {
      return own_or_theirs(client, name, options, compute(Access::make<Claim>(std::move(*draft))));
    }
  }
}

Result<std::optional<Claim>> try_claim(const Client& client, std::string_view name,
                                       const PutOptions& options) {
  const auto session = Access::attachment_of(client).session();
  if (!session) return session.status();
  const ComputePolicy policy{.if_claimed = [] { return IfClaimed::kFail; }, .revocable = true};
  segment::Deadline deadline((*session)->wait_limit());
  Result<DraftPtr> draft = await_claim(**session, name, options, policy, deadline);
  if (draft && *draft) return std::optional(Access::make<Claim>(std::move(*draft)));
  if (draft || draft.code() == Code::kAlreadyExists) return std::optional<Claim>();
  return counted(**session, Operation::kPut, draft.status());
}

// A put that replaces does not wait for a claim, and its block then stands.
Result<View> own_or_theirs(const Client& client, std::string_view name, const PutOptions& options,
                           Result<View> sealed) {
  if (sealed.code() != Code::kAlreadyExists) return sealed;
  Result<View> theirs = client.get(name, {.shared_only = options.shared_only});
  return theirs.code() == Code::kNotFound ? std::move(sealed) : std::move(theirs);
}

}  // namespace detail

Result<View> Client::get_or_compute(std::string_view name, const Compute& compute,
                                    const PutOptions& options, Timeout wait) const {
  bool asks_for_itself = false;
  const auto if_claimed = [&] {
    const detail::IfClaimed choice = detail::choose_for_this_thread(store_id(), name);
    asks_for_itself = choice == detail::IfClaimed::kFail;
    return choice;
  };
  const auto run = [&](Claim claim) {
    return detail::run_computation(store_id(), name, compute, std::move(claim));
  };
  Result<View> view = detail::get_or_compute(*this, name, std::cref(run), options, wait,
                                             {.if_claimed = std::cref(if_claimed)});
  if (!asks_for_itself) return view;
  return Status(Code::kInvalidArgument,
                "the computation of block " + store::quote_name(name) + " asks for itself");
}

}  // namespace spillway
