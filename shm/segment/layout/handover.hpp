#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

// TSan follows atomics by address, and each client has a mapping of its own. Memory that a thread
// gives up by a flag may be freed through another mapping and then reused through the first, which
// would look like a race. These tell it of that one order, and are nothing in other builds.
namespace spillway::segment {

#ifdef __SANITIZE_THREAD__
inline char handover_token = 0;
inline void before_giving_up_by_flag() { __tsan_release(&handover_token); }
inline void after_taking_the_lock() { __tsan_acquire(&handover_token); }
#else
inline void before_giving_up_by_flag() {}
inline void after_taking_the_lock() {}
#endif

}  // namespace spillway::segment
