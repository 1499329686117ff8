#include "shm/client/write/replace.hpp"

#include "shm/client/session/attachment.hpp"
#include "shm/client/write/name_claim.hpp"
#include "shm/client/write/put.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/statistics/hits.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway {
namespace detail {

static_assert(kNil == 0, "Revision::exists() relies on it");

// The block that is to follow a revision.
struct Successor {
  static store::NewBlock of(const Session& session, const Revision& revision, PutOptions options) {
    if (revision.exists() && !options.level) options.level = revision.level_;
    if (options.group.empty()) options.group = revision.group_;
    store::NewBlock block = new_block(session, revision.name_, options);
    if (!options.ttl) block.expires_at = revision.expires_at_;
    block.predecessor = store::Predecessor{revision.row_, revision.birth_};
    return block;
  }
};

Status replace(const Client& client, const Revision& revision, store::Pieces pieces,
               const PutOptions& options) {
  const auto session = Access::attachment_of(client).session();
  if (!session) return session.status();
  PutOptions replacing = options;
  replacing.replace = true;
  return put_pieces(**session, Successor::of(**session, revision, options), pieces, replacing);
}

}  // namespace detail

Result<Current> Client::get_for_update(std::string_view name) const {
  if (Status valid = store::validate_name(name, "block"); !valid) return valid;
  const auto session = attachment_->session();
  if (!session) return session.status();
  const segment::Segment& segment = (*session)->segment;
  const store::Name key(name);
  for (;;) {
    Revision revision;
    revision.name_ = name;
    const store::Found found = store::find_live(segment, key);
    if (found.id == alloc::kNil) {
      if (Status mapped = segment.catch_up(); !mapped) return mapped;
      store::count_miss(segment, (*session)->tenure().slot, key);
      return Current{View(), std::move(revision)};
    }
    revision.row_ = found.id;
    revision.birth_ = segment.entries[found.id].birth;
    revision.level_ = segment.entries[found.id].level;
    revision.expires_at_ = store::expiry_of(segment, found.id);
    const alloc::Id group = store::group_of(segment, found.id);
    if (!segment.reaches(segment::Table::kGroups, group)) {
      if (Status mapped = segment.catch_up(); !mapped) return mapped;
      continue;
    }
    revision.group_ = store::group_name(segment, group);
    if (!store::unchanged(segment, found)) continue;
    // In this order. A block never regains its name, so if it still has it at the replace, it is
    // the one that the get found.
    Result<View> view = get(name);
    if (view) return Current{*std::move(view), std::move(revision)};
    if (view.code() != Code::kNotFound) return view.status();
  }
}

Status Client::replace(const Revision& revision, std::span<const std::byte> bytes,
                       const PutOptions& options) const {
  return detail::replace(*this, revision, {&bytes, 1}, options);
}

}  // namespace spillway
