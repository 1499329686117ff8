#include "shm/client/fork/fork_pin.hpp"

#include "shm/client/read/pinning.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/tasks/task_state.hpp"
#include "shm/client/write/draft.hpp"

namespace spillway::detail {

Result<ForkPin> ForkPin::on(const Writer& writer) {
  if (!writer.in_shared_memory()) return ForkPin();
  const NameClaim& claim = Access::draft_of(writer).claim;
  return on(claim.session, claim.id());
}

Result<ForkPin> ForkPin::on(const Page& page) {
  const auto& state = Access::state_of(page);
  return on(state->task->session(), state->id);
}

Result<ForkPin> ForkPin::on(Session& session, Id row) {
  if (session.inherited()) return Session::inherited_handle();
  if (Status covered = session.pins.cover(row); !covered) return covered;
  ForkPin made;
  made.pin_ = add_pin(session, row, Pin::Kind::kView);
  return made;
}

Session& ForkPin::session() const { return *static_cast<Session*>(Access::owner_of_pin(*this)); }

bool ForkPin::is_shared() const {
  return held() &&
         store::is_viewed_by_the_living(session().segment, pin_.entry(), session().tenure().slot);
}

bool ForkPin::is_lost() const {
  return held() && session().inherited() && session().child() == nullptr;
}

}  // namespace spillway::detail
