#pragma once

#include "shm/coordinator/coordinator.hpp"
#include "tools/process/process.hpp"

namespace spillway::tools {

// Make it before the coordinator starts: a signal during start-up then waits its turn.
SignalQueue stop_signals();

// Runs the coordinator until `spillway stop`, a signal, or the end of `owner`, which may be null.
// The owner's end always removes the store. `ready` is called once no thread can be refused.
Status serve_until_stopped(coordinator::Coordinator& coordinator, const SignalQueue& signals,
                           coordinator::Coordinator::Exit on_signal, const ProcessWatch* owner,
                           const Ready& ready);

}  // namespace spillway::tools
