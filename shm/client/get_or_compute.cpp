#include <algorithm>

#include "shm/client/access.hpp"
#include "shm/client/attachment.hpp"
#include "shm/client/failures.hpp"
#include "shm/client/write/draft.hpp"
#include "shm/store/expiry.hpp"
#include "shm/store/holders.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// The blocks that this thread is computing, innermost first. Waiting for one would never end.
class Computation {
 public:
  Computation(const Session& session, std::string_view name)
      : session_(session), name_(name), outer_(innermost_) {
    innermost_ = this;
  }
  Computation(const Computation&) = delete;
  Computation& operator=(const Computation&) = delete;
  ~Computation() { innermost_ = outer_; }

  static bool under_way(const Session& session, std::string_view name) {
    const Computation* at = innermost_;
    while (at != nullptr && !(&at->session_ == &session && at->name_ == name)) at = at->outer_;
    return at != nullptr;
  }

 private:
  static inline thread_local const Computation* innermost_ = nullptr;
  const Session& session_;
  std::string_view name_;
  const Computation* outer_;
};

// Null if the block has been sealed meanwhile.
Result<DraftPtr> await_claim(Session& session, std::string_view text, const PutOptions& options,
                             segment::Deadline& deadline) {
  const store::Name name(text);
  DraftPtr draft;
  Status failure;
  std::string computer;
  // Each try also reaps a dead computer, so a takeover needs no coordinator.
  const auto decided = [&] {
    if (store::find_live(session.segment, name).id != kNil) return true;
    DraftPtr attempt = Draft::make(session);
    SessionLock locked(session);
    const Status opened = attempt->claim.open(locked, text, options);
    if (opened.code() == Code::kAlreadyExists) {
      if (const Id theirs = locked.held() ? store::locate(locked, name).draft : kNil;
          theirs != kNil)
        computer = "; " + store::describe_worker(session.segment, locked.entry(theirs).holder) +
                   " is at it";
      return false;
    }
    if (opened) draft = std::move(attempt);
    failure = opened;
    return true;
  };
  const Status waited = session.await(
      session.segment.control.name_changed[store::Locked::name_signal_index(name.hash)],
      Wait::kBlock, deadline, decided,
      [&] { return "another worker to compute block " + store::quoted(text) + computer; });
  if (!waited || !failure) return waited ? failure : waited;
  return draft;
}

}  // namespace
}  // namespace detail

Result<View> Client::get_or_compute(std::string_view name, const Compute& compute,
                                    const PutOptions& options, Timeout wait) const {
  const auto session = attachment_->session();
  if (!session) return session.status();
  PutOptions exclusive = options;
  exclusive.replace = false;
  segment::Deadline deadline((*session)->patience(wait));
  for (;;) {
    Result<View> view = get(name, {.shared_only = options.shared_only});
    // A damaged block has just lost its name, so it too can be computed again.
    if (view.code() != Code::kNotFound && view.code() != Code::kCorrupt) return view;
    if (detail::Computation::under_way(**session, name)) {
      return Status(Code::kInvalidArgument,
                    "the computation of block " + store::quoted(name) + " asks for itself");
    }
    Result<detail::DraftPtr> draft = detail::await_claim(**session, name, exclusive, deadline);
    if (!draft) return detail::counted(**session, detail::Operation::kPut, draft.status());
    if (*draft) {
      const detail::Computation computation(**session, name);
      Result<View> computed = compute(detail::Access::make<Claim>(std::move(*draft)));
      if (computed.code() != Code::kAlreadyExists) return computed;
      // A put that replaces does not wait for a claim, and its block then stands.
      Result<View> theirs = get(name, {.shared_only = options.shared_only});
      return theirs.code() == Code::kNotFound ? std::move(computed) : std::move(theirs);
    }
  }
}

}  // namespace spillway
