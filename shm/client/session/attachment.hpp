#pragma once

#include <atomic>

#include "shm/client/session/session.hpp"

namespace spillway::detail {

// What the copies of one Client share: its session in whichever process is asking.
class Attachment {
 public:
  explicit Attachment(Session* first) : session_(first) {}
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { session_.load()->release(); }

  // Valid for as long as this attachment.
  Result<Session*> session() {
    Session* current = session_.load(std::memory_order_acquire);
    if (current->inherited() || current->segment.stopped()) return reopen(current);
    return current;
  }
  // Null if session() has anything to do or to say.
  Session* session_if_ready() const {
    Session* current = session_.load(std::memory_order_acquire);
    return current->inherited() || current->segment.stopped() ? nullptr : current;
  }
  // For what needs no slot.
  const std::shared_ptr<segment::Segment>& mapped() const {
    return session_.load()->shared_segment();
  }

 private:
  // The parent's session is never freed here, as inherited handles may point to it. There is no
  // mutex, which another thread could have held at the fork.
  Result<Session*> reopen(Session* current) {
    if (current->segment.stopped()) return segment::store_stopped(current->segment.file.name());
    Result<Session*> fresh = current->open_successor();
    if (!fresh || session_.compare_exchange_strong(current, *fresh)) return fresh;
    (*fresh)->release();
    return current;
  }

  std::atomic<Session*> session_;
};

}  // namespace spillway::detail
