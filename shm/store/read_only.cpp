#include "shm/store/read_only.hpp"

#include "shm/store/expiry.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/shelves.hpp"

namespace spillway::store {

Status refuse_as_read_only(const Segment& segment, const std::string& action) {
  return {Code::kIo, "cannot " + action + ": store " + segment.file.name().text() +
                         " is read-only, as " +
                         quoted(segment.preamble.spill_directories().front()) +
                         " could not be written when it was opened; make that writable and serve "
                         "it anew, or serve a copy from `spillway backup`"};
}

Status require_unsaved_name(const Segment& segment, const Name& name, const char* verb) {
  if (segment.shape.read_only == 0) return {};
  const Found found = find_live(segment, name);
  if (found.id == kNil || !is_lasting(segment.entries[found.id])) return {};
  return refuse_as_read_only(segment, std::string(verb) + " block " + quoted(name.text));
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

// A group's list is in the order of sealing, so any saved blocks come first.
Status require_unsaved_group(const Locked& locked, std::string_view name, const char* verb) {
  const Id group = locked.segment.shape.read_only == 0 ? kNil : find_group(locked, name);
  const Id first = group == kNil ? kNil : locked.segment.groups[group].blocks.first.get();
  if (first == kNil || !is_lasting(locked.entry(first))) return {};
  return refuse_as_read_only(locked.segment, std::string(verb) + " group " + quoted(name));
}

}  // namespace spillway::store
