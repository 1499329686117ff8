#include "spillway/client.hpp"

#include "shm/client/read/pinning.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/client/session/stashes.hpp"
#include "shm/report/monitor.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/blocks/revocation.hpp"
#include "shm/store/directory/block_info.hpp"
#include "shm/store/directory/prefixes.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/expiry/leases.hpp"
#include "shm/store/persist/read_only.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway {
namespace detail {
namespace {

Status status_of(const Status& status) { return status; }
Status status_of(const Result<std::size_t>& result) { return result.status(); }

template <typename Change>
auto with_lock(Attachment& attachment, std::string_view name, const char* what, Change change)
    -> std::invoke_result_t<Change, SessionLock&> {
  if (Status valid = store::validate_name(name, what); !valid) return valid;
  const auto session = attachment.session();
  if (!session) return session.status();
  SessionLock locked(**session);
  if (Status status = locked.lock(); !status)
    return counted(**session, Operation::kOther, std::move(status));
  auto changed = change(locked);
  if (!changed) return counted(locked, Operation::kOther, status_of(changed));
  return changed;
}

template <typename Change>
Status with_block(Attachment& attachment, std::string_view text, Change change) {
  const store::Name name(text);
  return with_lock(attachment, text, "block", [&](SessionLock& locked) -> Status {
    if (Status latched = locked.latch(name.hash); !latched) return latched;
    const Id id = store::locate_live(locked, name).sealed;
    return id == kNil ? no_such_block(text) : change(locked, id);
  });
}

[[gnu::noinline]] void revoke_named(SessionLock& locked, std::string_view text) {
  store::revoke_if(locked, [&](Id draft) { return store::name_of(locked.segment, draft) == text; });
}

Status remove_named(SessionLock& locked, const store::Name& name) {
  if (locked.segment.shape.read_only != 0) {
    if (Status unsaved = store::require_unsaved_name(locked.segment, name, "remove"); !unsaved)
      return unsaved;
  }
  if (Status latched = locked.latch(name.hash); !latched) return latched;
  const store::NameSite site = store::locate_live(locked, name);
  if (site.draft != kNil) revoke_named(locked, name.text);
  if (site.sealed == kNil) return no_such_block(name.text);
  store::remove_block(locked, site.sealed);
  return {};
}

Result<bool> remove_from_stash(Attachment& attachment, const store::Name& name) {
  Session* session = attachment.session_if_ready();
  if (session == nullptr || session->segment.shape.persistent != 0 ||
      name.text.size() > kMaxNameLength)
    return false;
  const auto remove_in = [&](Pool pool) {
    return counted(*session, Operation::kOther,
                   from_stash(*session, pool, Insistence::kFull,
                              [&](store::Turn& turn) { return turn.remove(name); }));
  };
  // Most blocks are in that pool, and a look beforehand would be a third of the call.
  const Pool usual = session->default_pool();
  const bool has_usual =
      store::StashHandle{session->own_stash(usual).handle}.is_open(session->segment);
  if (Result<bool> removed = has_usual ? remove_in(usual) : false; !removed || *removed)
    return removed;
  const store::Found found = store::find_visible(session->segment, name);
  const segment::BlockEntry& entry = session->segment.entries[found.id];
  const bool suits = found.state.has(BlockState::kAtRest) &&
                     entry.condition.get() == store::kInMemoryOnly &&
                     !(has_usual && entry.pool == usual) &&
                     store::suits_stash(session->segment, entry.pool,
                                        session->segment.keys[found.id].extent.size());
  return suits ? remove_in(entry.pool) : false;
}

}  // namespace
}  // namespace detail

using alloc::Id;
using detail::SessionLock;

Result<Client> Client::attach(AttachOptions options) {
  auto mapped = segment::Segment::open_shared(options.store);
  if (!mapped) return mapped.status();
  const auto session = detail::Session::open(std::move(*mapped), std::move(options));
  if (!session) return session.status();
  return Client(std::make_shared<detail::Attachment>(*session));
}

[[gnu::hot, gnu::flatten]] Status Client::remove(std::string_view name) const {
  const store::Name key(name);
  if (Result<bool> removed = detail::remove_from_stash(*attachment_, key); !removed || *removed)
    return removed.status();
  return detail::with_lock(*attachment_, name, "block",
                           [&](SessionLock& locked) { return detail::remove_named(locked, key); });
}

std::vector<Status> Client::remove_many(std::span<const std::string> names) const {
  std::vector<Status> results;
  results.reserve(names.size());
  const auto session = attachment_->session();
  Status status = session.status();
  if (session) {
    SessionLock locked(**session);
    for (status = locked.lock(); status && results.size() < names.size();) {
      status = detail::remove_named(locked, store::Name(names[results.size()]));
      if (!locked.held()) break;
      results.push_back(std::exchange(status, locked.pace()));
    }
    if (!status) status = detail::counted(locked, detail::Operation::kOther, std::move(status));
  }
  results.resize(names.size(), status);
  return results;
}

Result<std::size_t> Client::remove_group(std::string_view group) const {
  return detail::with_lock(
      *attachment_, group, "group", [&](SessionLock& locked) -> Result<std::size_t> {
        if (Status unsaved =
                store::require_unsaved_group(locked, group, "remove", locked.session.wait_limit());
            !unsaved)
          return unsaved;
        const Id id = store::find_group(locked, group);
        store::revoke_if(locked,
                         [&](Id draft) { return store::group_of(locked.segment, draft) == id; });
        return store::remove_group(locked, group, locked.session.wait_limit());
      });
}

Result<std::size_t> Client::remove_prefix(std::string_view prefix) const {
  if (prefix.empty()) {
    return Status(Code::kInvalidArgument,
                  "an empty prefix would remove every block; if you mean that, list them and "
                  "remove those names");
  }
  const auto session = attachment_->session();
  if (!session) return session.status();
  if ((*session)->segment.stopped()) return segment::store_stopped((*session)->segment.file.name());
  if (Status unsaved = store::require_unsaved_prefix((*session)->segment, prefix, "remove");
      !unsaved)
    return unsaved;
  SessionLock lock(**session);
  auto removed = store::remove_prefix(lock, prefix, (*session)->wait_limit());
  if (!removed) return detail::counted(lock, detail::Operation::kOther, removed.status());
  return removed;
}

Status Client::expect_blocks(std::string_view group, std::uint64_t count) const {
  return detail::with_lock(*attachment_, group, "group", [&](SessionLock& locked) -> Status {
    return store::expect_blocks(locked, group, count, locked.session.wait_limit());
  });
}

Status Client::lease_group(std::string_view group, Timeout duration) const {
  if (duration <= Timeout::zero()) {
    return {Code::kInvalidArgument, "a lease must be positive, and this one is " +
                                        std::to_string(duration.count()) + " ms"};
  }
  return detail::with_lock(*attachment_, group, "group", [&](SessionLock& locked) -> Status {
    if (Status unsaved =
            store::require_unsaved_group(locked, group, "lease", locked.session.wait_limit());
        !unsaved)
      return unsaved;
    return store::lease_group(locked, group, duration, locked.session.wait_limit());
  });
}

Status Client::own(std::string_view name) const {
  return detail::with_block(*attachment_, name, [&](SessionLock& locked, Id id) -> Status {
    if (!locked.entry(id).owned) {
      return {Code::kInvalidArgument,
              "block " + store::quote_name(name) + " cannot have owners: it was not put as owned"};
    }
    Status covered = locked.session.pins.cover(id);
    if (covered) locked.session.pins.own(id);
    return covered;
  });
}

Status Client::disown(std::string_view name) const {
  return detail::with_block(*attachment_, name, [&](SessionLock& locked, Id id) -> Status {
    if (!locked.session.pins.owns(id)) {
      return {Code::kInvalidArgument, "this client does not own block " + store::quote_name(name)};
    }
    store::disown(locked, id, locked.own_slot());
    return {};
  });
}

bool Client::contains(std::string_view name) const {
  const segment::Segment& segment = *attachment_->mapped();
  if (name.size() > kMaxNameLength || segment.stopped()) return false;
  const store::Name key(name);
  for (;;) {
    const store::Found found = store::find_live(segment, key);
    if (found.id == alloc::kNil || store::unchanged(segment, found)) return found.id != alloc::kNil;
  }
}

Result<BlockInfo> Client::info(std::string_view name) const {
  const segment::Segment& segment = *attachment_->mapped();
  if (Status valid = store::validate_name(name, "block"); !valid) return valid;
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  for (;;) {
    const store::Found found = store::find_live(segment, store::Name(name));
    if (found.id == alloc::kNil) {
      const Status mapped = segment.catch_up();
      return mapped ? detail::no_such_block(name) : mapped;
    }
    if (auto described = store::describe(segment, found)) return std::move(*described);
  }
}

Result<std::vector<BlockInfo>> Client::list(std::optional<std::string_view> group,
                                            std::string_view prefix) const {
  return report::Monitor(attachment_->mapped()).list(group, prefix);
}

Result<StoreReport> Client::report() const {
  return report::Monitor(attachment_->mapped()).report();
}

std::string Client::store() const { return attachment_->mapped()->file.name().text(); }

std::string Client::store_id() const { return attachment_->mapped()->preamble.id(); }

}  // namespace spillway
