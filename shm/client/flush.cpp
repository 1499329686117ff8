#include "shm/store/persist/flush.hpp"

#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "spillway/client.hpp"

namespace spillway {

Status Client::flush(const std::function<void(double)>& on_progress) const {
  const Result<detail::Session*> session = attachment_->session();
  if (!session) return session.status();
  const segment::Segment& segment = (*session)->segment;
  if (segment.shape.persistent == 0) {
    return {Code::kInvalidArgument,
            "store " + segment.file.name().text() +
                " is scratch space, so nothing can be flushed; serve one with --persist DIR"};
  }
  Status flushed = store::Flush(segment).wait((*session)->wait_limit(), on_progress);
  return detail::counted(**session, detail::Operation::kOther,
                         detail::from_the_disk(std::move(flushed)));
}

}  // namespace spillway
