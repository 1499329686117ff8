#pragma once

#include <functional>
#include <string>

#include "spillway/options.hpp"
#include "tools/replay/trace.hpp"

namespace spillway::tools {

// Runs the trace through the public client on an empty store of the trace's sizes. `emit` gets the
// header and then each step, completed with what was observed.
Status play_trace(const Trace& trace, AttachOptions store,
                  const std::function<Status(const Json& line)>& emit);

}  // namespace spillway::tools
