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

// Its steps, for a caller that cannot block while it waits or computes. The claim is revocable, and
// there is none if the block is sealed or another is computing it.
Result<std::optional<Claim>> try_claim(const Client& client, std::string_view name,
                                       const PutOptions& options);
// Takes the outcome of the claim's seal.
Result<View> own_or_theirs(const Client& client, std::string_view name, const PutOptions& options,
                           Result<View> sealed);

}  // namespace spillway::detail
