#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tools/bench/blocks.hpp"
#include "tools/bench/processes.hpp"
#include "tools/bench/timing.hpp"

// The work that Spillway and its peers are given alike. `connect()` returns a connection with
//
//   void put(BlockId, std::span<const std::byte>);  // Create, copy, seal.
//   void read(BlockId, Visitor);                    // Get, visit the bytes, release.
//   void remove(BlockId);
//
// each of which throws on failure. Every connection is made in a new process.
namespace spillway::bench {

struct Work {
  std::size_t block_size = kKiB;
  std::size_t blocks = 10'000;
  std::size_t processes = 1;
  Duration duration = std::chrono::milliseconds(500);
};

// The sizes at which they are compared.
constexpr Work small_blocks(std::size_t processes = 1) {
  return {.block_size = kKiB, .blocks = 10'000, .processes = processes};
}
inline constexpr Work kLargeBlocks{.block_size = 4 * kMiB, .blocks = 128};

// Calls `step` until the time is up, seldom enough looking at the clock that it costs nothing.
template <typename Step>
Stint repeat_for(Duration duration, Step step) {
  constexpr int kStepsPerLook = 256;
  Stint stint;
  do {
    for (int i = 0; i < kStepsPerLook; ++i) step();
    stint.operations += kStepsPerLook;
    stint.end = Clock::now();
  } while (stint.end - stint.begin < duration);
  return stint;
}

template <typename Connection>
void put_blocks(Connection& connection, Payload& payload, const Work& work) {
  for (BlockId id = 0; id < work.blocks; ++id) connection.put(id, payload.of(id, work.block_size));
}

template <typename Connection>
void verify_block(Connection& connection, Payload& payload, BlockId id, std::size_t size) {
  connection.read(id, [&](std::span<const std::byte> found) { payload.verify(id, size, found); });
}

template <typename Connection>
void check_size(Connection& connection, BlockId id, std::size_t size) {
  connection.read(id, [&](std::span<const std::byte> found) {
    if (found.size() != size) fail(Code::kCorrupt, "a block has the wrong size");
  });
}

// Gets in a random order of blocks that another process wrote. Untimed passes before and after
// check every byte; the timed gets check only the size, or they would time a cache miss too.
template <typename Connect>
Timing time_gets(const Connect& connect, const Work& work) {
  Payload payload(work.block_size);
  run_processes(1, [&](const Participant&) {
    auto connection = connect();
    put_blocks(connection, payload, work);
  });
  return together(collect_from_processes(work.processes, [&](const Participant& member) {
    auto connection = connect();
    const std::vector<BlockId> order = shuffled_ids(work.blocks, member.rank);
    for (const BlockId id : order) verify_block(connection, payload, id, work.block_size);
    member.await_start();
    std::size_t next = 0;
    const Stint stint = repeat_for(work.duration, [&] {
      const BlockId id = order[next];
      if (++next == order.size()) next = 0;
      check_size(connection, id, work.block_size);
    });
    for (const BlockId id : order) verify_block(connection, payload, id, work.block_size);
    return stint;
  }));
}

// Times the puts of all the blocks, and then checks and removes them.
template <typename Connection>
Duration put_round(Connection& connection, Payload& payload, const Work& work) {
  const auto begin = Clock::now();
  put_blocks(connection, payload, work);
  const Duration elapsed = Clock::now() - begin;
  for (BlockId id = 0; id < work.blocks; ++id) {
    verify_block(connection, payload, id, work.block_size);
    connection.remove(id);
  }
  return elapsed;
}

// One round, with nothing warmed up.
template <typename Connect>
Timing time_first_puts(const Connect& connect, const Work& work) {
  Payload payload(work.block_size);
  return collect_from_processes(1, [&](const Participant&) {
    auto connection = connect();
    return Timing{work.blocks, put_round(connection, payload, work)};
  })[0];
}

// Rounds after an untimed first one, until the time is up.
template <typename Connect>
Timing time_puts(const Connect& connect, const Work& work) {
  Payload payload(work.block_size);
  return collect_from_processes(1, [&](const Participant&) {
    auto connection = connect();
    put_round(connection, payload, work);
    Timing timing;
    const auto begin = Clock::now();
    do {
      timing.elapsed += put_round(connection, payload, work);
      timing.operations += work.blocks;
    } while (Clock::now() - begin < work.duration);
    return timing;
  })[0];
}

enum class Call : std::uint8_t { kPut, kGet };

// The p99 of single calls in nanoseconds, each with a reading of the clock. Blocks are put in order
// and got at random, in rounds after an untimed first one.
template <typename Connect>
double p99_of(Call call, const Connect& connect, const Work& work) {
  Payload payload(work.block_size);
  return collect_from_processes(1, [&](const Participant&) {
    auto connection = connect();
    put_round(connection, payload, work);
    const std::vector<BlockId> order = shuffled_ids(work.blocks, 0);
    std::vector<Duration> times;
    const auto time = [&](Call made, const auto& make) {
      const auto begin = Clock::now();
      make();
      const Duration elapsed = Clock::now() - begin;
      if (made == call) times.push_back(elapsed);
    };
    for (const auto end = Clock::now() + work.duration; Clock::now() < end;) {
      for (BlockId id = 0; id < work.blocks; ++id)
        time(Call::kPut, [&] { connection.put(id, payload.of(id, work.block_size)); });
      for (const BlockId id : order) verify_block(connection, payload, id, work.block_size);
      for (const BlockId id : order)
        time(Call::kGet, [&] { check_size(connection, id, work.block_size); });
      for (const BlockId id : order) connection.remove(id);
    }
    const auto p99 = times.begin() + std::ssize(times) * 99 / 100;
    std::ranges::nth_element(times, p99);
    return seconds(*p99) * 1e9;
  })[0];
}

// An operation is a put and its remove. Each process cycles through its own share of the names.
template <typename Connect>
Timing time_puts_and_removes(const Connect& connect, const Work& work) {
  Payload payload(work.block_size);
  return together(collect_from_processes(work.processes, [&](const Participant& member) {
    auto connection = connect();
    const auto first = static_cast<BlockId>(work.blocks * member.rank / work.processes);
    const auto end = static_cast<BlockId>(work.blocks * (member.rank + 1) / work.processes);
    BlockId id = first;
    member.await_start();
    const Stint stint = repeat_for(work.duration, [&] {
      connection.put(id, payload.of(id, work.block_size));
      connection.remove(id);
      if (++id == end) id = first;
    });
    connection.put(id, payload.of(id, work.block_size));
    verify_block(connection, payload, id, work.block_size);
    return stint;
  }));
}

}  // namespace spillway::bench
