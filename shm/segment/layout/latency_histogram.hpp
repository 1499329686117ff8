#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace spillway::segment {

// Nanoseconds, in `Steps` buckets to a doubling. The last bucket also takes whatever is longer.
// `Cell` is a Counter where others read it meanwhile, and an integer where it must be plain data.
template <typename Cell, std::size_t Steps, std::size_t Buckets>
struct BasicLatencyHistogram {
  static_assert(std::has_single_bit(Steps));

  std::array<Cell, Buckets> buckets;
  Cell sum;
  Cell max;

  void record(std::uint64_t ns) {
    Cell& bucket = bucket_for(ns);
    set(bucket, bucket + 1);
    set(sum, sum + ns);
    set(max, std::max<std::uint64_t>(max, ns));
  }

  void record_among_other_writers(std::uint64_t ns) {
    bucket_for(ns).add_among_other_writers();
    sum.add_among_other_writers(ns);
    max.raise_to(ns);
  }

  template <typename OtherCell>
  void add(const BasicLatencyHistogram<OtherCell, Steps, Buckets>& other) {
    for (std::size_t i = 0; i < Buckets; ++i) set(buckets[i], buckets[i] + other.buckets[i]);
    set(sum, sum + other.sum);
    set(max, std::max<std::uint64_t>(max, other.max));
  }

  // Inclusive.
  static constexpr std::uint64_t upper_bound(std::size_t bucket) {
    return bucket < Steps ? bucket : ((bucket % Steps + Steps + 1) << (bucket / Steps - 1)) - 1;
  }

 private:
  Cell& bucket_for(std::uint64_t ns) {
    const auto shift = static_cast<std::size_t>(std::bit_width((ns / Steps) | 1U)) - 1;
    return buckets[std::min(shift * Steps + (ns >> shift), Buckets - 1)];
  }
  static void set(Cell& cell, std::uint64_t value) {
    if constexpr (std::is_integral_v<Cell>) {
      cell = value;
    } else {
      cell.set(value);
    }
  }
};

}  // namespace spillway::segment
