#include <nlohmann/json.hpp>

#include "tools/bench/latency.hpp"
#include "tools/commands/bench/spill_output.hpp"

namespace spillway::bench {
namespace {

using Json = nlohmann::ordered_json;

Json latency_json(const LatencyReport& latency) {
  Json buckets = Json::array();
  for (const LatencyReport::Bucket& bucket : latency.buckets) {
    buckets.push_back({{"upper_ns", bucket.upper_ns}, {"count", bucket.count}});
  }
  return {{"count", latency.count},
          {"p50_ns", figures::percentile_ns(latency, 500).value_or(0)},
          {"p99_ns", figures::percentile_ns(latency, 990).value_or(0)},
          {"p999_ns", figures::percentile_ns(latency, 999).value_or(0)},
          {"max_ns", latency.max_ns},
          {"buckets", buckets}};
}

Json transfer_json(const std::optional<Transfer>& transfer) {
  if (!transfer) return nullptr;
  return {{"mib_per_second", transfer->rate()},
          {"blocks", transfer->blocks},
          {"bytes", transfer->bytes},
          {"seconds", seconds(transfer->elapsed)},
          {"coordinator_cpu_seconds_per_gib", transfer->seconds_per_gib(transfer->coordinator_cpu)},
          {"reader_cpu_seconds_per_gib", transfer->seconds_per_gib(transfer->reader_cpu)},
          {"device_bytes", transfer->device_bytes},
          {"reached_device", transfer->reached_device()},
          {"latency", latency_json(transfer->latency)}};
}

}  // namespace

std::string spill_json(const SpillWork& work, const SpillOutcome& outcome) {
  Json spill = transfer_json(outcome.spill);
  spill["sync_seconds"] = seconds(outcome.sync_time);
  spill["blocks_per_submission"] = outcome.blocks_per_submission;
  const Json put = {{"mib_per_second", outcome.put_rate},
                    {"stall", latency_json(outcome.put_stall)},
                    {"latency", latency_json(outcome.put)},
                    {"empty_pool_latency", latency_json(outcome.empty_pool_put)}};
  const Json all = {{"block_size", work.block_size},
                    {"pool_bytes", outcome.pool},
                    {"workers", work.workers},
                    {"directories", outcome.disk.directories},
                    {"backend", outcome.disk.backend},
                    {"direct", outcome.disk.direct},
                    {"compress", outcome.disk.compress},
                    {"put", put},
                    {"spill", spill},
                    {"restore", transfer_json(outcome.restore)},
                    {"random", transfer_json(outcome.random_gets)}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace spillway::bench
