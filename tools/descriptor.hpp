#pragma once

#include "iouring/system.hpp"

namespace spillway::tools {

using iouring::Descriptor;

}  // namespace spillway::tools
