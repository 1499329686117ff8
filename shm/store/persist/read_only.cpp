#include "shm/store/persist/read_only.hpp"

#include "shm/store/blocks/groups.hpp"
#include "shm/store/blocks/members.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/persist/shards.hpp"

namespace spillway::store {

Status refuse_as_read_only(const Segment& segment, const std::string& action) {
  return {Code::kIo, "cannot " + action + ": store " + segment.file.name().text() +
                         " is read-only, as " +
                         quote_name(segment.preamble.spill_directories().front()) +
                         " could not be written when it was opened; make that writable and serve "
                         "it anew, or serve a copy from `spillway backup`"};
}

Status require_unsaved_name(const Segment& segment, const Name& name, const char* verb) {
  if (segment.shape.read_only == 0) return {};
  const Found found = find_live(segment, name);
  if (found.id == kNil || !is_lasting(segment.entries[found.id])) return {};
  return refuse_as_read_only(segment, std::string(verb) + " block " + quote_name(name.text));
}

Status require_unsaved_prefix(const Segment& segment, std::string_view prefix, const char* verb) {
  if (segment.shape.read_only == 0) return {};
  const Id last = segment.control.blocks.high_water;
  if (Status mapped = segment.catch_up(); !mapped) return mapped;
  for (Id id = segment::kFirstBlockRow; id <= last; ++id) {
    if (!state_of(segment, id).has(BlockState::kVisible)) continue;
    const std::string name = name_of(segment, id);
    if (!name.starts_with(prefix)) continue;
    if (Status unsaved = require_unsaved_name(segment, Name(name), verb); !unsaved) return unsaved;
  }
  return {};
}

Status require_unsaved_group(Lock& lock, std::string_view name, const char* verb,
                             const segment::WaitLimit& wait_limit) {
  const Id group = lock.segment.shape.read_only == 0 ? kNil : find_group(lock, name);
  if (group == kNil) return {};
  for (MemberSearch search(lock.segment, group);
       !search.is_over() && find_group(lock, name) == group;) {
    if (const Id id = search.step(); id != kNil && is_lasting(lock.entry(id)))
      return refuse_as_read_only(lock.segment, std::string(verb) + " group " + quote_name(name));
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  return {};
}

}  // namespace spillway::store
