#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "spillway/client.hpp"
#include "tests/torture/random.hpp"

// What the store has acknowledged, kept in memory that the driver and its workers share. Each name
// is written by one lane, a succession of workers, and read by all.
namespace spillway::torture {

inline constexpr std::size_t kLanes = 8;
inline constexpr std::size_t kNamesPerLane = 48;
inline constexpr std::size_t kNamesPerGroup = 6;
inline constexpr std::size_t kNames = kLanes * kNamesPerLane;
inline constexpr std::size_t kComputedNames = 6;

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string block_name(std::size_t index);
// Empty for the names in no group.
std::string group_of(std::size_t index);
std::string computed_name(std::size_t index);
Level any_level(Random& random);

// All about one put, in a word that also seeds its bytes. All zero stands for no block.
struct Version {
  std::uint64_t size : 24 = 0;
  Level level : 8 = Level::kNone;
  bool owned : 1 = false;
  bool typed : 1 = false;
  std::uint64_t life : 16 = 0;  // Of the worker that put it.
  std::uint64_t nonce : 14 = 0;

  bool exists() const { return level != Level::kNone; }
  std::uint64_t seed() const;
  TypeTag type() const { return typed ? seed() : kRawBytes; }
  bool matches(std::span<const std::byte> bytes, TypeTag found_type) const;
};

// One name's versions. A reader may find any from the last acknowledged to the last begun.
class History {
 public:
  void begin(Version next);
  void acknowledge() { acknowledged_ = begun_.load(); }
  void settle_on(Version found);
  bool in_doubt() const { return acknowledged_ != begun_; }

  std::uint64_t mark() const { return acknowledged_; }
  std::vector<Version> since(std::uint64_t mark) const;
  Version latest() const { return versions_[acknowledged_ % versions_.size()]; }

 private:
  std::atomic<std::uint64_t> begun_;
  std::atomic<std::uint64_t> acknowledged_;
  std::array<std::atomic<Version>, 2048> versions_;
};

struct Lane {
  // Raised before its worker is killed. A worker that sees this arms a timer to kill itself.
  std::atomic<std::uint16_t> life;
  std::atomic<bool> stop_wanted;  // Likewise for SIGSTOP. Whoever clears it sends that.
  std::atomic<std::uint64_t> operations;
};

struct Record {
  // Shared with the children forked afterwards.
  static std::shared_ptr<Record> map();

  bool may_be_missing(std::size_t index, Version version) const;
  // These throw Failure unless a read begun at `mark` may have had this outcome.
  void judge_miss(std::size_t index, std::uint64_t mark) const;
  Version judge_hit(std::size_t index, std::uint64_t mark, std::span<const std::byte> bytes,
                    TypeTag type);
  // Gives no block for a miss.
  Version judge_get(std::size_t index, std::uint64_t mark, const Result<View>& view);
  // For a removal that is begun and not yet acknowledged.
  void judge_removal(std::size_t index, bool found) const;
  // Reads a name whose writer is dead, judges it, and records what it has come to.
  void resolve(const Client& client, std::size_t index);

  // Keeps the first.
  void report_failure(const std::string& message);
  void throw_if_failed() const;
  std::uint64_t operations() const;

  std::array<History, kNames> names;
  std::array<Lane, kLanes> lanes;
  // Who computes each shared name: a lane plus one, above its life.
  std::array<std::atomic<std::uint32_t>, kComputedNames> computers;
  std::atomic<std::uint64_t> verified_reads;
  std::atomic<std::uint64_t> verified_bytes;
  std::atomic<std::uint64_t> interrupted_writes;
  std::atomic<std::uint64_t> batches;
  std::atomic<std::uint64_t> inherited_views;
  std::atomic<std::uint64_t> revoked_views;

  std::atomic<bool> failing;
  std::atomic<bool> failed;
  std::array<char, 2048> failure;
};

// For a Status or a Result: throws Failure on an error that is not listed.
template <typename Outcome, typename... Codes>
bool allow(const Outcome& outcome, const std::string& call, Codes... codes) {
  if (outcome.ok() || ((outcome.code() == codes) || ...)) return outcome.ok();
  throw Failure("unexpected error from " + call + ": " + outcome.message());
}

}  // namespace spillway::torture
