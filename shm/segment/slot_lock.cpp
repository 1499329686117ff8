#include "shm/segment/slot_lock.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "shm/os/descriptor.hpp"
#include "shm/os/pid_namespace.hpp"
#include "shm/segment/layout/words.hpp"

namespace spillway::segment {
namespace {

std::string own_command_line() {
  std::string text(sizeof(Slot::command), '\0');
  const os::Descriptor file(::open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
  if (!file) return program_invocation_short_name;
  text.resize(
      static_cast<std::size_t>(std::max<ssize_t>(0, ::read(file.get(), text.data(), text.size()))));
  std::ranges::replace(text, '\0', ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

}  // namespace

bool is_alive(const Segment& segment, Tenure tenure) {
  return tenure.slot < segment.layout.slot_count &&
         segment.slots[tenure.slot].incarnation == tenure.incarnation &&
         segment.file.is_locked(tenure.slot);
}

Result<std::optional<SlotLock>> SlotLock::try_take(const Segment& segment, Id slot) {
  auto lock =
      segment.stopped() ? segment.file.try_lock(slot) : segment.file.try_lock_even_if_deleted(slot);
  if (!lock) return lock.status();
  if (!lock->has_value()) return std::optional<SlotLock>();
  return std::optional(SlotLock(segment, slot, std::move(**lock)));
}

// The new incarnation tells waiters that the last one is dead, though its byte is locked again.
SlotLock::SlotLock(const Segment& segment, Id slot, ByteLock lock)
    : lock_(std::move(lock)), tenure_{slot, ++segment.slots[slot].incarnation} {
  Id limit = segment.control.slot_limit;
  while (limit <= slot && !segment.control.slot_limit.compare_exchange_weak(limit, slot + 1)) {
  }
}

void SlotLock::introduce(const Segment& segment) const {
  Slot& slot = segment.slots[tenure_.slot];
  slot.pid = ::getpid();
  slot.pid_namespace = os::own_pid_namespace();
  store_text(slot.command, own_command_line());
  slot.waits = 0;
  slot.private_bytes = 0;
  slot.waiting_for = Wait::kNothing;
}

}  // namespace spillway::segment
