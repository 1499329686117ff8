#pragma once

#include <string>

#include "bench/workloads/random_reads.hpp"
#include "tools/bench/latency.hpp"

// Members of the JSON object that a probe prints for compare.py.
namespace spillway::bench {

inline std::string field(const std::string& key, const std::string& json) {
  return '"' + key + "\": " + json;
}

inline std::string figure(const std::string& key, double value) {
  return field(key, "{" + field("value", std::to_string(value)) + "}");
}

inline std::string figure(const std::string& key, const Measured& measured) {
  std::string buckets;
  for (std::size_t at = 0; at < measured.latencies.buckets.size(); ++at) {
    const std::uint64_t count = measured.latencies.buckets[at];
    if (count == 0) continue;
    if (!buckets.empty()) buckets += ", ";
    buckets += field(std::to_string(Latencies::upper_bound(at)), std::to_string(count));
  }
  return field(key, "{" + field("value", std::to_string(measured.value)) + ", " +
                        field("max_ns", std::to_string(measured.latencies.max)) + ", " +
                        field("histogram", "{" + buckets + "}") + "}");
}

// By the count of readers.
inline std::string figures_of(const RandomReadTimes& times) {
  std::string json = figure("cached", times.cached_share);
  for (std::size_t at = 0; at < times.by_readers.size(); ++at)
    json += ", " + figure(std::to_string(at + 1), times.by_readers[at]);
  return json;
}

}  // namespace spillway::bench
