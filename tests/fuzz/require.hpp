#pragma once

#include <cstdlib>

namespace spillway {

// A crash is how a fuzzer learns of a failure.
inline void require(bool holds) {
  if (!holds) std::abort();
}

// A refusal must say why.
template <typename Outcome>
bool accepted(const Outcome& outcome) {
  require(outcome.ok() || !outcome.message().empty());
  return outcome.ok();
}

}  // namespace spillway
