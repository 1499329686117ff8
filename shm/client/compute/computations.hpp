#pragma once

#include <string_view>

#include "shm/client/compute/get_or_compute.hpp"

// The computations that a thread has begun. With fibers they do not nest: one may be suspended
// while the thread runs another, and may end on another thread.
namespace spillway::detail {

// `store` tells stores apart.
Result<View> run_computation(const std::string& store, std::string_view name,
                             const Client::Compute& compute, Claim claim);

// For a copy of the library whose callers have no fibers. Call it before any computation.
void declare_that_computations_nest();

// kFail if the caller is inside the computation of that very block. kComputeToo if the thread has a
// suspended one, which could not go on during a wait, and which the other may be waiting for.
IfClaimed choose_for_this_thread(const std::string& store, std::string_view name);

}  // namespace spillway::detail
