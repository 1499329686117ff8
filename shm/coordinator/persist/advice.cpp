#include "shm/coordinator/persist/advice.hpp"

#include <fmt/format.h>

#include "shm/segment/words.hpp"

namespace spillway::coordinator {

std::string advice_after_failed_stop(const segment::Segment& segment, Code failure) {
  const std::int64_t pid = segment.slots[segment::kCoordinatorSlot].pid;
  std::string advice = "The store goes on. ";
  // Only a new coordinator takes a new limit, and this one cannot be stopped in the usual way.
  if (failure == Code::kNoSpace) {
    advice += fmt::format(
        "To change the limit, which loses nothing, run `kill -KILL {}` and then `spillway serve "
        "--store {}{} --spill-limit SIZE`. ",
        pid, segment.file.name().text(),
        segment::load_text(segment.control.statistics.restart_flags));
  }
  return advice + fmt::format(
                      "To stop it and keep only what is saved, run `kill -KILL {}` and delete {}. "
                      "`spillway stop --erase` deletes all of it",
                      pid, segment.file.name().path());
}

}  // namespace spillway::coordinator
