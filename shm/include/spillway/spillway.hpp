#pragma once

// The whole client library, except what needs Boost (containers.hpp, user_memory.hpp),
// spillway::heap (heap.hpp) or Arrow (arrow.hpp).
#include "spillway/client.hpp"
#include "spillway/ostream.hpp"
#ifdef __cpp_rtti
#include "spillway/typed.hpp"
#endif
