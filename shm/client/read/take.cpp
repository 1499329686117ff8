#include "shm/client/read/take.hpp"

#include <algorithm>

#include "shm/client/read/pinning.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/persist/read_only.hpp"

namespace spillway::detail {

Status take(const Client& client, std::string_view name, const GetOptions& options,
            const std::function<void(View)>& read) {
  const auto session = Access::attachment_of(client).session();
  if (!session) return session.status();
  const segment::Segment& segment = (*session)->segment;
  if (Status unsaved = store::require_unsaved_name(segment, store::Name(name), "remove"); !unsaved)
    return unsaved;
  const auto started = segment::Clock::now();
  for (;;) {
    const auto waited = std::chrono::floor<Timeout>(segment::Clock::now() - started);
    const Timeout wait = segment::rest_of(options.wait, waited);
    // A pinned row is not reused, and never regains a name. So if it has the name at the end, it
    // is what the get found, even where that gave a private copy.
    const Result<Pin> held = pin_block(**session, name, Pin::Kind::kHold, wait);
    if (!held) return counted(**session, Operation::kGet, held.status());
    Result<View> view =
        client.get(name, {.promote = options.promote, .shared_only = options.shared_only});
    if (view.code() == Code::kNotFound) continue;
    if (!view) return view.status();
    read(*std::move(view));

    SessionLock locked(**session);
    const store::Name key(name);
    Status status = locked.lock();
    if (status) status = locked.latch(key.hash);
    if (!status) return counted(locked, Operation::kGet, std::move(status));
    if (store::locate_live(locked, key).sealed == held->entry()) {
      store::remove_block(locked, held->entry());
      return {};
    }
  }
}

}  // namespace spillway::detail
