#pragma once

#include <cstdio>
#include <exception>
#include <string>

#include "tools/bench/common_work.hpp"

namespace spillway::bench {

// A case of `spillway bench ops`, in the same unit.
template <typename Connect>
double measure_peer(const std::string& name, const Connect& connect) {
  if (name == "get") return time_gets(connect, small_blocks()).nanoseconds_each();
  if (name == "get-2") return time_gets(connect, small_blocks(2)).nanoseconds_each();
  if (name == "put") return time_puts(connect, small_blocks()).nanoseconds_each();
  if (name == "get-p99") return p99_of(Call::kGet, connect, small_blocks());
  if (name == "put-p99") return p99_of(Call::kPut, connect, small_blocks());
  for (const std::size_t processes : {1, 2, 16}) {
    if (name == (processes == 1 ? "put-remove" : "put-remove-" + std::to_string(processes))) {
      return time_puts_and_removes(connect, small_blocks(processes)).nanoseconds_each();
    }
  }
  if (name != "put-large") fail(Code::kInvalidArgument, "no case is called " + name);
  return mib_per_second(kLargeBlocks.blocks * kLargeBlocks.block_size,
                        time_first_puts(connect, kLargeBlocks).elapsed);
}

// Prints the figure that `measure` returns, and gives the exit status.
template <typename Measure>
int print_figure(const Measure& measure) {
  try {
    std::printf("%f\n", measure());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

// main() for a peer that is found at a path: a socket or a directory.
template <typename Connection>
int drive_peer(int argc, char** argv) {
  return print_figure([&] {
    if (argc != 3) fail(Code::kInvalidArgument, "arguments: PATH CASE");
    return measure_peer(argv[2], [&] { return Connection(argv[1]); });
  });
}

}  // namespace spillway::bench
