#pragma once

#include <functional>
#include <string_view>

#include "spillway/client.hpp"

namespace spillway::detail {

// What a caller does when another is computing the block.
enum class IfClaimed : std::uint8_t {
  kWait,
  kComputeToo,  // The first to seal wins.
  kFail,        // With kAlreadyExists.
};

struct ComputePolicy {
  std::function<IfClaimed()> if_claimed;  // Asked only then, with no lock held.
  // A removal of the name meanwhile makes the seal fail with kAlreadyExists. That suits a caller
  // that has the value apart from the block.
  bool revocable = false;
};

// Client::get_or_compute(), for a language that knows for itself when a wait would never end.
Result<View> get_or_compute(const Client& client, std::string_view name,
                            const Client::Compute& compute, const PutOptions& options, Timeout wait,
                            const ComputePolicy& policy);

}  // namespace spillway::detail
