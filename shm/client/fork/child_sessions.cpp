#include "shm/client/fork/child_sessions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "shm/client/fork/view_copies.hpp"
#include "shm/client/read/copy_on_write.hpp"

namespace spillway::detail {
namespace {

// A fork must not wait long for a store, nor run the user's callbacks.
constexpr segment::WaitLimit kForkTimeout{std::chrono::milliseconds(200)};

struct PendingChild {
  Session* ancestor;
  Session* child;
  std::uint64_t views;
};

// For a store in which some session could not be given a child session.
struct Substitute {
  const segment::Segment* segment;
  Status reason;
  Result<ViewCopies> copies;
};

// These change only with forks held off. They are never destroyed, as views may outlive main().
std::vector<Session*>& own_sessions() {
  static auto* sessions = new std::vector<Session*>();
  return *sessions;
}
std::vector<PendingChild>& pending_children() {
  static auto* under_way = new std::vector<PendingChild>();
  return *under_way;
}
std::vector<Substitute>& substitutes() {
  static auto* under_way = new std::vector<Substitute>();
  return *under_way;
}

bool has_substitute(const segment::Segment& segment) {
  return std::ranges::count(substitutes(), &segment, &Substitute::segment) != 0;
}

void warn_of(const Substitute& substitute) {
  const std::string outcome =
      substitute.copies ? fmt::format("gets private copies of the views that it inherited ({})",
                                      format_size(substitute.copies->size()))
                        : fmt::format("will fault if it reads the views that it inherited ({})",
                                      substitute.copies.message());
  (void)std::fprintf(stderr, "spillway: warning: a forked child %s, as it cannot share them: %s\n",
                     outcome.c_str(), substitute.reason.message().c_str());
}

}  // namespace

void ChildSessions::add(Session& session) {
  const auto alone = segment::hold_off_forks();
  segment::set_fork_hooks({before_fork, in_parent, in_child});
  own_sessions().push_back(&session);
}

void ChildSessions::remove(Session& session) {
  const auto alone = segment::hold_off_forks();
  std::erase(own_sessions(), &session);
  if (session.ancestor_ != nullptr) session.ancestor_->child_ = nullptr;
}

Session* ChildSessions::adopt(const Session& ancestor) {
  const auto alone = segment::hold_off_forks();
  Session* child = ancestor.child();
  if (child == nullptr) return nullptr;
  // At 0 its last view has just gone, and its destructor waits for us.
  std::uint64_t references = child->references_;
  while (references != 0 && !child->references_.compare_exchange_weak(references, references + 1)) {
  }
  return references != 0 ? child : nullptr;
}

std::vector<Id> ChildSessions::slots_in(const segment::Segment& segment) {
  const auto alone = segment::hold_off_forks();
  std::vector<Id> slots;
  for (const Session* session : own_sessions()) {
    if (&session->segment == &segment) slots.push_back(session->tenure().slot);
  }
  return slots;
}

void ChildSessions::before_fork() {
  for (Session* session : std::vector(own_sessions())) {
    const segment::Segment& segment = session->segment;
    // Nothing moves in a store that is stopped, or in a copy.
    if (segment.stopped() || segment.views_revoked() || has_substitute(segment) ||
        !session->pins.has_views()) {
      continue;
    }
    const Result<Session*> child =
        Session::open(session->shared_segment_, session->shared_options_, kForkTimeout);
    const Result<std::uint64_t> views =
        child ? (*child)->pins.copy_views(session->pins) : child.status();
    if (child && views && *views != 0) {
      (*child)->slot_lock_.byte_lock().pass_to_child();
      pending_children().push_back({session, *child, *views});
      continue;
    }
    if (child) (*child)->release();
    if (!views)
      substitutes().push_back(
          {&segment, views.status(), ViewCopies::make(segment, own_sessions())});
  }
}

// If the fork failed, this frees the slot's lock, and the coordinator reaps the pins.
void ChildSessions::in_parent() {
  for (const Substitute& substitute : std::exchange(substitutes(), {})) warn_of(substitute);
  for (const PendingChild& pending : std::exchange(pending_children(), {})) {
    pending.child->occupied_ = false;
    pending.child->release();
  }
}

void ChildSessions::in_child() {
  own_sessions().clear();
  for (auto& [segment, reason, copies] : std::exchange(substitutes(), {})) {
    segment->revoke_views(copies ? copies->release() : nullptr);
    if (!copies) CopyOnWrite::revoke(*segment);
  }
  for (const auto& [ancestor, child, views] : std::exchange(pending_children(), {})) {
    child->fork_depth_ = segment::fork_depth();
    child->slot_lock_.byte_lock().inherit();
    child->slot_lock_.introduce(child->segment);
    child->references_ = views;
    child->ancestor_ = ancestor;
    ancestor->child_ = child;
    own_sessions().push_back(child);
  }
}

}  // namespace spillway::detail
