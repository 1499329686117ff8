#pragma once

#include "spillway/task.hpp"
#include "spillway/writer.hpp"

namespace spillway::detail {

// A pin on the memory of a writer or a page, for one who lends out a mapping of it. A forked child
// inherits the pin as it does a view's, so the store reuses nothing that the child can write to.
class ForkPin {
 public:
  // Empty for a writer in private memory.
  static Result<ForkPin> on(const Writer& writer);
  // The page's task must not have ended.
  static Result<ForkPin> on(const Page& page);

  ForkPin() = default;

  bool held() const { return pin_.held(); }
  // In the process that made it: whether a descendant that still lives has it too.
  bool is_shared() const;
  // In a child that could not be given its own.
  bool is_lost() const;

 private:
  friend struct Access;
  static Result<ForkPin> on(Session& session, std::uint32_t row);
  Session& session() const;

  Pin pin_;
};

}  // namespace spillway::detail
