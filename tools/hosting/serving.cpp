#include "tools/hosting/serving.hpp"

#include <pthread.h>

#include <atomic>
#include <thread>

#include "iouring/device/quiet_thread.hpp"
#include "tools/hosting/logging.hpp"

namespace spillway::tools {

SignalQueue stop_signals() { return SignalQueue({SIGINT, SIGTERM, SIGHUP}); }

Status serve_until_stopped(coordinator::Coordinator& coordinator, const SignalQueue& signals,
                           coordinator::Coordinator::Exit on_signal, const ProcessWatch* owner,
                           const Ready& ready) {
  using Exit = coordinator::Coordinator::Exit;
  std::atomic<bool> serving = true;
  auto listener = iouring::start_quiet_thread("signals", [&] {
    const auto orphaned = [owner] { return owner != nullptr && owner->ended(); };
    while (!signals.next(kForever, owner) && !orphaned()) {
    }
    if (!serving) return;
    coordinator.request_stop(orphaned() ? Exit::kRemoveStore : on_signal);
  });
  bool ran = false;
  const auto run = [&] {
    ran = true;
    ready();
    return coordinator.run();
  };
  Status outcome = listener ? with_log_in_background(run) : listener.status();
  if (!ran && !coordinator.adopted()) {  // As any start that fails, it leaves no new store.
    coordinator.request_stop(Exit::kRemoveStore);
    (void)coordinator.run();
  }
  if (!listener) return outcome;
  serving = false;
  pthread_kill(listener->native_handle(), SIGINT);  // In case it still waits.
  listener->join();
  return outcome;
}

}  // namespace spillway::tools
