#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <utility>

#include "python/src/interpreter/calling.hpp"
#include "python/src/interpreter/origin.hpp"
#include "python/src/interpreter/signals.hpp"

namespace spillway::python {

// Admits one call at a time. Every method needs the GIL, which guards the members.
class Turnstile {
 public:
  // Waits for another thread's call to end. Returns false where that wait would never end: inside
  // a call of this thread's own, in a forked child, and once Python has stopped its other threads.
  bool enter();
  void leave();
  bool inherited() const { return origin_.inherited(); }
  bool occupied() const { return inside_ != std::thread::id(); }
  // Why enter() failed. `what` names the handle.
  Status refusal(const char* what) const;

 private:
  std::timed_mutex mutex_;
  std::thread::id inside_;
  Origin origin_;
};

// Owns a handle that is for one call at a time. Python can come back to it in the middle of a call,
// from another thread, a signal handler or a finalizer, so this is the only way to reach it.
// Every method needs the GIL.
template <typename Handle>
class Guarded {
 public:
  // For messages: "the `what` is already `ended`".
  Guarded(std::unique_ptr<Handle> handle, const char* what, const char* ended)
      : handle_(std::move(handle)), what_(what), ended_(ended) {}
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() {
    // Only in a forked child, which lacks the thread that may have left the handle half changed.
    if (turnstile_.occupied()) std::ignore = handle_.release();
  }

  bool is_open() const { return !dropped_; }
  bool inherited() const { return turnstile_.inherited(); }

  // Returns `call(handle)`, which may release the GIL and run Python code.
  template <typename Call>
  auto use(const Call& call) {
    require_open();
    if (!turnstile_.enter()) check(turnstile_.refusal(what_));
    const Admitted admitted(*this);
    require_open();
    return call(*handle_);
  }

  // A last use, after which the handle is dropped even if `call` throws. Does nothing, and returns
  // false, if it has been dropped already.
  template <typename Call>
  bool finish(const Call& call) {
    if (dropped_) return false;
    if (!turnstile_.enter()) check(turnstile_.refusal(what_));
    const Admitted admitted(*this, /*last=*/true);
    if (dropped_) return false;
    call(*handle_);
    return true;
  }

  // A call that is using the handle is interrupted, and destroys it on its way out.
  void drop() {
    dropped_ = true;
    if (turnstile_.enter()) turnstile_.leave();
    destroy_unless_in_use();
  }

  // For what neither releases the GIL nor runs Python code, and is safe beside any call.
  const Handle& peek() const {
    require_open();
    return *handle_;
  }

  Status already_ended() const {
    return {Code::kInvalidArgument, std::string("the ") + what_ + " is already " + ended_};
  }

 private:
  class Admitted {
   public:
    explicit Admitted(Guarded& owner, bool last = false)
        : owner_(owner), last_(last), interrupted_by_(&owner.dropped_) {}
    Admitted(const Admitted&) = delete;
    Admitted& operator=(const Admitted&) = delete;
    ~Admitted() {
      owner_.dropped_ = owner_.dropped_ || last_;
      owner_.turnstile_.leave();
      if (owner_.dropped_) owner_.destroy_unless_in_use();
    }

   private:
    Guarded& owner_;
    bool last_;
    InterruptedBy interrupted_by_;
  };

  void require_open() const {
    if (dropped_) check(already_ended());
  }

  void destroy_unless_in_use() {
    if (!turnstile_.occupied()) handle_.reset();
  }

  std::unique_ptr<Handle> handle_;
  const char* what_;
  const char* ended_;
  bool dropped_ = false;
  Turnstile turnstile_;
};

}  // namespace spillway::python
