#pragma once

#include <cxxabi.h>

#include <functional>
#include <vector>

#include "spillway/spillway.h"
#include "spillway/status.hpp"

// Between Status and the C interface's codes with their thread's message. What is exported
// is for libspillway_heap alone.
namespace spillway::c {

[[gnu::cold]] SPILLWAY_API spillway_code record_failure(const Status& failure) noexcept;
[[gnu::cold]] SPILLWAY_API spillway_code record_current_exception() noexcept;

inline spillway_code code_of(const Status& status) {
  return status.ok() ? SPILLWAY_OK : record_failure(status);
}

// The body of every function that can fail. `call` returns a code, or throws.
template <typename Call>
spillway_code guarded(Call call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    throw;  // No exception, but pthread_exit() or a cancellation, which aborts if it is stopped.
  } catch (...) {
    return record_current_exception();
  }
}

// Runs a callback of the user's. Its failure has the message that it last caused with that code.
Status call_back(const char* what, const std::function<spillway_code()>& callback);

// Keeps a batch's outcomes for spillway_batch_message(), and returns the first failure's code.
spillway_code record_batch(std::vector<Status> outcomes, spillway_code* codes);
// For a batch that failed as a whole, with the thread's latest failure.
void record_failed_batch(std::size_t count, spillway_code* codes) noexcept;

}  // namespace spillway::c
