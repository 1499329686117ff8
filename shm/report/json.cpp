#include <nlohmann/json.hpp>

#include "shm/report/advice.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/notices.hpp"
#include "spillway/report.hpp"

// The keys are public and described in docs/operating/monitoring.md. Most are StoreReport's own
// names.
namespace spillway {
namespace {

using ReportJson = nlohmann::ordered_json;

template <typename T>
ReportJson or_null(const std::optional<T>& value) {
  return value ? ReportJson(*value) : ReportJson();
}

ReportJson json_of(const PoolReport& pool) {
  return {{"unified", pool.unified},
          {"storage_region", pool.storage_region},
          {"headroom", pool.headroom},
          {"storage_used", pool.storage_used},
          {"in_flight", pool.in_flight},
          {"execution_used", pool.execution_used},
          {"free", pool.free},
          {"active_tasks", pool.active_tasks},
          {"backed", pool.backed},
          {"given", pool.given ? ReportJson(*pool.given) : ReportJson()}};
}

ReportJson json_of(const GroupReport& group) {
  return {{"name", group.name},
          {"level", std::string(traits(group.level).name)},
          {"blocks", group.blocks},
          {"cached_blocks", group.cached_blocks},
          {"expected_blocks", group.expected_blocks},
          {"fraction_cached", figures::fraction_cached(group)},
          {"memory_bytes", group.memory_bytes},
          {"disk_bytes", group.disk_bytes},
          {"lost_blocks", group.lost_blocks},
          {"missing_blocks", group.missing_blocks},
          {"last_loss_age_seconds", or_null(group.last_loss_age_seconds)},
          {"memory_hits", group.memory_hits},
          {"disk_hits", group.disk_hits}};
}

ReportJson json_of(const WorkerReport& worker) {
  return {{"slot", worker.slot},
          {"pid", worker.pid},
          {"local_pid", or_null(worker.local_pid)},
          {"command", worker.command},
          {"alive", worker.alive},
          {"stopped", worker.stopped},
          {"holds_latch", worker.holds_latch},
          {"pins", worker.pins},
          {"pinned_bytes", worker.pinned_bytes},
          {"removed_bytes", worker.removed_bytes},
          {"unsealed_bytes", worker.unsealed_bytes},
          {"tasks", worker.tasks},
          {"execution_bytes", worker.execution_bytes},
          {"private_bytes", worker.private_bytes},
          {"waits", worker.waits},
          {"waiting_for", worker.waiting_for}};
}

ReportJson json_of(const FailureReport& failure) {
  return {{"operation", failure.operation},
          {"reason", failure.reason},
          {"count", failure.count},
          {"age_seconds", failure.age_seconds},
          {"pid", failure.pid},
          {"command", failure.command},
          {"message", failure.message},
          {"current", failure.current}};
}

ReportJson json_of(const GetCounts& gets) {
  return {{"hit_rate", or_null(figures::hit_rate(gets))},
          {"memory_hits", gets.memory_hits},
          {"disk_hits", gets.disk_hits},
          {"misses", gets.misses}};
}

ReportJson json_of(const SizingReport::Point& point) {
  return {{"pool_bytes", point.pool_bytes}, {"hit_rate", point.hit_rate}};
}

ReportJson json_of(const LatencyReport::Bucket& bucket) {
  return {{"upper_ns", bucket.upper_ns}, {"count", bucket.count}};
}

template <typename Row>
ReportJson json_of(const std::vector<Row>& rows) {
  ReportJson array = ReportJson::array();
  for (const Row& row : rows) array.push_back(json_of(row));
  return array;
}

ReportJson json_of(const LatencyReport& latency) {
  return {{"count", latency.count},
          {"sum_ns", latency.sum_ns},
          {"max_ns", latency.max_ns},
          {"p50_ns", or_null(figures::percentile_ns(latency, 500))},
          {"p90_ns", or_null(figures::percentile_ns(latency, 900))},
          {"p99_ns", or_null(figures::percentile_ns(latency, 990))},
          {"p999_ns", or_null(figures::percentile_ns(latency, 999))},
          {"buckets", json_of(latency.buckets)}};
}

ReportJson json_of(const CounterReport& counters) {
  return {{"puts", counters.puts},
          {"memory_hits", counters.memory_hits},
          {"disk_hits", counters.disk_hits},
          {"misses", counters.misses},
          {"evictions", counters.evictions},
          {"drops", counters.drops},
          {"refusals", counters.refusals},
          {"compactions", counters.compactions},
          {"compacted_bytes", counters.compacted_bytes},
          {"reaped_workers", counters.reaped_workers},
          {"lock_takeovers", counters.lock_takeovers},
          {"coordinator_starts", counters.coordinator_starts},
          {"expirations", counters.expirations},
          {"disk_evictions", counters.disk_evictions}};
}

ReportJson json_of(const DiskReport& disk) {
  return {{"directories", disk.directories},
          {"failed_directories", disk.failed_directories},
          {"backend", disk.backend},
          {"direct", disk.direct},
          {"compress", disk.compress},
          {"used_bytes", disk.used_bytes},
          {"limit_bytes", disk.limit_bytes},
          {"when_full", disk.when_full},
          {"spilled_blocks", disk.spilled_blocks},
          {"spilled_bytes", disk.spilled_bytes},
          {"restored_blocks", disk.restored_blocks},
          {"restored_bytes", disk.restored_bytes},
          {"write_submissions", disk.write_submissions},
          {"write_busy_ns", disk.write_busy_ns},
          {"read_busy_ns", disk.read_busy_ns},
          {"pending_writes", disk.pending_writes},
          {"write_errors", disk.write_errors},
          {"read_errors", disk.read_errors},
          {"last_error", disk.last_error},
          {"last_error_age_seconds", or_null(disk.last_error_age_seconds)},
          {"last_full", disk.last_full},
          {"last_full_age_seconds", or_null(disk.last_full_age_seconds)},
          {"last_eviction_age_seconds", or_null(disk.last_eviction_age_seconds)},
          {"write_latency", json_of(disk.write_latency)},
          {"restore_latency", json_of(disk.restore_latency)}};
}

ReportJson json_of(const PersistenceReport& persistence) {
  if (persistence.directory.empty()) return nullptr;
  return {{"directory", persistence.directory},
          {"unsaved_ms", persistence.unsaved_ms},
          {"error", persistence.error},
          {"damage", persistence.damage}};
}

ReportJson json_of_advice(const StoreReport& report) {
  const SizingReport& sizing = report.sizing;
  const auto verdict = static_cast<std::size_t>(figures::verdict_on_memory(report));
  return {{"sentence", figures::advice_on_memory(report)},
          {"verdict", figures::kVerdictNames[verdict]},
          {"pool", sizing.pool == Pool::kOnHeap ? "on_heap" : "off_heap"},
          {"advised", sizing.advised ? json_of(*sizing.advised) : ReportJson()},
          {"gets", json_of(sizing.gets)},
          {"age_seconds", sizing.age_seconds}};
}

}  // namespace

std::string to_json(const StoreReport& report) {
  const ReportJson json{{"schema_version", figures::kSchemaVersion},
                        {"store", report.store},
                        {"id", report.id},
                        {"layout_version", report.layout_version},
                        {"uptime_seconds", report.uptime_seconds},
                        {"coordinator_alive", report.coordinator_alive},
                        {"coordinator_pid", report.coordinator_pid},
                        {"coordinator_stopped", report.coordinator_stopped},
                        {"restart_command", figures::restart_command(report)},
                        {"lock_holder_pid", or_null(report.lock_holder_pid)},
                        {"segment_bytes", report.segment_bytes},
                        {"control_bytes", report.control_bytes},
                        {"user_memory_bytes", report.user_memory_bytes},
                        {"huge_pages", report.huge_pages},
                        {"blocks", report.blocks},
                        {"max_blocks", report.max_blocks},
                        {"max_workers", report.max_workers},
                        {"most_blocks", report.most_blocks},
                        {"most_control_bytes", report.most_control_bytes},
                        {"on_heap", json_of(report.on_heap)},
                        {"off_heap", json_of(report.off_heap)},
                        {"groups", json_of(report.groups)},
                        {"emptied_groups", json_of(report.emptied_groups)},
                        {"workers", json_of(report.workers)},
                        {"counters", json_of(report.counters)},
                        {"last_10_seconds", json_of(report.last_10_seconds)},
                        {"last_minute", json_of(report.last_minute)},
                        {"hit_rate_curve", json_of(report.sizing.curve)},
                        {"memory_advice", json_of_advice(report)},
                        {"disk", json_of(report.disk)},
                        {"persistence", json_of(report.persistence)},
                        {"read_only", report.read_only},
                        {"last_refusal", report.last_refusal},
                        {"failures", json_of(report.failures)},
                        {"last_drop_age_seconds", or_null(report.last_drop_age_seconds)},
                        {"lost_groups", report.lost_groups},
                        {"notices", figures::notices(report)}};
  // Commands and paths are any bytes, and a fixed field may have cut a character in two.
  return json.dump(-1, ' ', /*ensure_ascii=*/true, ReportJson::error_handler_t::replace);
}

}  // namespace spillway
