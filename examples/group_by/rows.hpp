#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <spillway/units.hpp>
#include <string>

// The made-up input, and how an answer is checked.
namespace grouping {

// A row of the input, a partial sum, or a row of the answer.
struct Row {
  std::uint64_t key;
  std::uint64_t value;
};

// No two numbers give the same result.
constexpr std::uint64_t scramble(std::uint64_t number) {
  number = (number ^ (number >> 32)) * 0x9e37'79b9'7f4a'7c15;
  number = (number ^ (number >> 29)) * 0xbf58'476d'1ce4'e5b9;
  return number ^ (number >> 32);
}

// Half of the rows go to a thousand common keys, and the rest evenly to all keys.
struct Input {
  static constexpr std::uint64_t kRowsInPartition = spillway::kMiB / sizeof(Row);

  std::uint64_t partitions;  // Of 1 MiB each.

  std::uint64_t keys() const { return partitions * kRowsInPartition / 8; }
  // The groups are divided into so many that the sums of one need little memory.
  std::uint64_t buckets() const { return std::max<std::uint64_t>(partitions / 8, 32); }
  Row row(std::uint64_t number) const {
    const std::uint64_t key = number % 2 == 0 ? number / 2 % keys() : scramble(number) % 1000;
    return {scramble(key), scramble(~number) % 100};
  }
};

// Summing the rows of one key leaves `checksum` as it was, and moving a value to another key does
// not. So an answer is right if it has the input's checksum, and a row for each key.
struct Digest {
  std::uint64_t rows = 0;
  std::uint64_t checksum = 0;

  void add(std::span<const Row> more) {
    rows += more.size();
    for (const Row& row : more) checksum += (scramble(row.key) | 1) * row.value;
  }
};

// The group of blocks that hold a bucket's partial sums.
inline std::string runs_of(std::uint64_t bucket) { return "runs-" + std::to_string(bucket); }

}  // namespace grouping
