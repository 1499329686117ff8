#include "shm/client/heirs.hpp"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "shm/client/copy_on_write.hpp"

namespace spillway::detail {
namespace {

// A fork must not wait long for a store, nor run the user's callbacks.
constexpr segment::Patience kForkPatience{std::chrono::milliseconds(200)};

struct Bequest {
  Session* ancestor;
  Session* heir;  // Null if it could not be given its pins.
  std::uint64_t views;
  Status failure;
};

// Both change only with forks held off. They are never destroyed, as views may outlive main().
std::vector<Session*>& own_sessions() {
  static auto* sessions = new std::vector<Session*>();
  return *sessions;
}
std::vector<Bequest>& bequests() {
  static auto* under_way = new std::vector<Bequest>();
  return *under_way;
}

}  // namespace

void Heirs::enrol(Session& session) {
  const auto alone = segment::hold_off_forks();
  segment::set_fork_hooks({before_fork, in_parent, in_child});
  own_sessions().push_back(&session);
}

void Heirs::strike_off(Session& session) {
  const auto alone = segment::hold_off_forks();
  std::erase(own_sessions(), &session);
  if (session.ancestor_ != nullptr) session.ancestor_->heir_ = nullptr;
}

Session* Heirs::adopt(const Session& ancestor) {
  const auto alone = segment::hold_off_forks();
  Session* heir = ancestor.heir();
  if (heir == nullptr) return nullptr;
  // At 0 its last view has just gone, and its destructor waits for us.
  std::uint64_t references = heir->references_;
  while (references != 0 && !heir->references_.compare_exchange_weak(references, references + 1)) {
  }
  return references != 0 ? heir : nullptr;
}

void Heirs::before_fork() {
  for (Session* session : std::vector(own_sessions())) {
    // Nothing moves in a store that is stopped.
    if (session->segment.stopped() || !session->pins.has_views()) continue;
    const Result<Session*> heir =
        Session::open(session->shared_segment_, session->shared_options_, kForkPatience);
    const Result<std::uint64_t> views =
        heir ? (*heir)->pins.copy_views(session->pins) : heir.status();
    if (heir && views && *views != 0) {
      (*heir)->lease_.byte_lock().bequeath();
      bequests().push_back({session, *heir, *views, {}});
      continue;
    }
    if (heir) (*heir)->release();
    if (!views) bequests().push_back({session, nullptr, 0, views.status()});
  }
}

// If the fork failed, this frees the slot's lock, and the coordinator reaps the pins.
void Heirs::in_parent() {
  for (const Bequest& bequest : std::exchange(bequests(), {})) {
    if (bequest.heir == nullptr) {
      (void)std::fprintf(stderr,
                         "spillway: warning: a forked child will fault if it reads the views that "
                         "it inherited, as it could not be given its own: %s\n",
                         bequest.failure.message().c_str());
      continue;
    }
    bequest.heir->occupied_ = false;
    bequest.heir->release();
  }
}

void Heirs::in_child() {
  own_sessions().clear();
  for (const auto& [ancestor, heir, views, failure] : std::exchange(bequests(), {})) {
    if (heir == nullptr) {
      ancestor->segment.revoke_views();
      CopyOnWrite::revoke(ancestor->segment);
      continue;
    }
    heir->fork_depth_ = segment::fork_depth();
    heir->lease_.byte_lock().inherit();
    heir->lease_.introduce(heir->segment);
    heir->references_ = views;
    heir->ancestor_ = ancestor;
    ancestor->heir_ = heir;
    own_sessions().push_back(heir);
  }
}

}  // namespace spillway::detail
