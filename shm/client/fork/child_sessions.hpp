#pragma once

#include "shm/client/session/session.hpp"

namespace spillway::detail {

// Keeps views right across fork(). Before the fork, each session that has views gets a child
// session: a slot of the child's own, with a copy of those pins. So the parent's unpin cannot race
// it. With no slot to be had, the child gets private copies of the bytes.
class ChildSessions {
 public:
  static void add(Session& session);
  static void remove(Session& session);
  // An inherited session's child with one more reference, or null if it has none any more.
  static Session* adopt(const Session& ancestor);
  // The slots that have this process's views of a store, those that it inherited included.
  static std::vector<Id> slots_in(const segment::Segment& segment);

 private:
  static void before_fork();
  static void in_parent();
  static void in_child();
};

}  // namespace spillway::detail
