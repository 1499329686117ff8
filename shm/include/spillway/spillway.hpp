#pragma once

// The whole client library, except what needs Boost (containers.hpp, user_memory.hpp) or
// mimalloc (heap.hpp).
#include "spillway/client.hpp"
