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
  struct StateOf {
    using Type = typename Handle::State;
  };
};

inline Status spent_handle(const std::string& what) {
  return {Code::kInvalidArgument,
          "this " + what + " is spent: it was finished, failed or moved from; make a new one"};
}

}  // namespace spillway::detail
