#pragma once

#include <string>
#include <utility>

#include "spillway/status.hpp"

namespace spillway::detail {

// The library's key to the public handles' private constructors.
struct Access {
  template <typename Handle, typename... Arguments>
  static Handle make(Arguments&&... arguments) {
    return Handle(std::forward<Arguments>(arguments)...);
  }
  template <typename Handle>
  static void* owner_of_pin(const Handle& handle) {
    return handle.pin_.owner_;
  }
  template <typename Handle>
  static auto& pin_of(Handle& handle) {
    return handle.pin_;
  }
  template <typename Handle>
  static auto& attachment_of(const Handle& client) {
    return *client.attachment_;
  }
  template <typename Handle>
  static const auto& state_of(const Handle& handle) {
    return handle.state_;
  }
  template <typename Handle>
  static const auto& draft_of(const Handle& writer) {
    return *writer.draft_;
  }
  template <typename Handle>
  struct StateOf {
    using Type = typename Handle::State;
  };
};

// Whether the rest of a batch would only wait in vain, or is no longer wanted.
inline bool ends_batch(const Status& status) {
  return status.code() == Code::kInterrupted || status.code() == Code::kTimedOut ||
         status.code() == Code::kNoStore;
}

[[gnu::noinline]] inline Status spent_handle(const std::string& what) {
  return {Code::kInvalidArgument,
          "this " + what + " is spent: it was finished, failed or moved from; make a new one"};
}

}  // namespace spillway::detail
