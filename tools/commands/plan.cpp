#include <fmt/format.h>

#include "iouring/spill_store.hpp"
#include "shm/os/memory_limit.hpp"
#include "shm/report/printable.hpp"
#include "shm/segment/layout/layout.hpp"
#include "shm/segment/memory/backing.hpp"
#include "tools/cli/store_flags.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/machine.hpp"
#include "tools/terminal/carve_up_text.hpp"
#include "tools/terminal/json.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct PlanOptions {
  StoreFlags flags;
  std::uint64_t tasks = 1;
  bool json = false;
  std::optional<std::string> beside;
};

struct Forecast {
  coordinator::StorePlan plan;
  std::uint64_t tasks = 1;
  std::uint64_t shm_free = segment::shm_free_bytes();
  std::optional<os::MemoryLimit> cgroup = os::tightest_memory_limit();
  Status io_uring = iouring::probe_io_uring();
  bool huge_pages = segment::probe_huge_pages();
  std::vector<SpillVolume> volumes = {};

  bool fits_shm() const { return plan.up_front_bytes <= shm_free; }
  bool fits_cgroup() const { return !cgroup || plan.up_front_bytes <= cgroup->spare; }
  // What this machine leaves for the directory to grow into, as things stand.
  std::uint64_t most_blocks() const {
    const std::uint64_t room = cgroup ? std::min(shm_free, cgroup->spare) : shm_free;
    return std::min(plan.max_blocks,
                    (room - std::min(room, plan.up_front_bytes) + plan.control_bytes) /
                        segment::kDirectoryBytesPerBlock);
  }
};

// Spark's bounds on one of `tasks` active tasks, with `storage` bytes of blocks that cannot go.
struct TaskShare {
  TaskShare(const alloc::PoolSize& pool, std::uint64_t storage, std::uint64_t tasks)
      : most((pool.unified - storage) / tasks), least(most / 2) {}

  std::uint64_t most;
  std::uint64_t least;
};

std::vector<std::string> warnings_for(const Forecast& forecast) {
  const std::string at_start = format_size(forecast.plan.up_front_bytes);
  const std::uint64_t at_most = forecast.plan.segment_bytes;
  std::vector<std::string> warnings;
  if (at_most > forecast.shm_free) {
    warnings.push_back(fmt::format(
        "the store needs {} at start and up to {}, but /dev/shm has {} free; make the store "
        "smaller or /dev/shm larger (in Docker, --shm-size)",
        at_start, format_size(at_most), format_size(forecast.shm_free)));
  }
  if (forecast.cgroup && at_most > forecast.cgroup->spare) {
    warnings.push_back(fmt::format(
        "the store needs {} at start and up to {}, but the cgroup has {} left of its {} "
        "for it and its workers; make the store smaller or raise the limit",
        at_start, format_size(at_most), format_size(forecast.cgroup->spare),
        format_size(forecast.cgroup->limit)));
  }
  for (const SpillVolume& volume : forecast.volumes) {
    if (!volume.writable) {
      warnings.push_back(volume.directory +
                         " is not a directory that we may write to; choose "
                         "another --spill-dir");
    } else if (volume.in_memory) {
      warnings.push_back(volume.directory +
                         " is in RAM, so spilling there frees no memory; choose "
                         "a --spill-dir on a disk");
    }
  }
  return warnings;
}

Json pool_forecast(const alloc::PoolSize& pool, std::uint64_t tasks) {
  const auto share = [&](std::uint64_t storage) {
    const TaskShare bounds(pool, storage, tasks);
    return Json{{"least", bounds.least}, {"most", bounds.most}};
  };
  return {{"unified", pool.unified},   {"storage_region", pool.storage_region},
          {"headroom", pool.headroom}, {"self_sizing", pool.self_sizing},
          {"task_share", share(0)},    {"task_share_when_cached", share(pool.storage_region)}};
}

std::string forecast_as_json(const Forecast& forecast) {
  const coordinator::StorePlan& plan = forecast.plan;
  Json volumes = Json::array();
  for (const SpillVolume& volume : forecast.volumes) {
    volumes.push_back({{"path", volume.directory},
                       {"writable", volume.writable},
                       {"in_memory", volume.in_memory},
                       {"free_bytes", volume.free_bytes},
                       {"direct_io", volume.direct_io.ok()}});
  }
  const Json limit = forecast.cgroup ? Json(forecast.cgroup->limit) : Json();
  const Json json = {{"reserved", plan.sizes.reserved},
                     {"user", plan.sizes.user},
                     {"on_heap", pool_forecast(plan.sizes.pool(Pool::kOnHeap), forecast.tasks)},
                     {"off_heap", pool_forecast(plan.sizes.pool(Pool::kOffHeap), forecast.tasks)},
                     {"tasks", forecast.tasks},
                     {"max_blocks", plan.max_blocks},
                     {"max_workers", plan.max_workers},
                     {"up_front_bytes", plan.up_front_bytes},
                     {"segment_bytes", plan.segment_bytes},
                     {"directory",
                      {{"up_front_bytes", plan.control_bytes},
                       {"bytes_per_block", segment::kDirectoryBytesPerBlock},
                       {"most_blocks", forecast.most_blocks()},
                       {"capped", plan.capped}}},
                     {"shm", {{"free_bytes", forecast.shm_free}, {"fits", forecast.fits_shm()}}},
                     {"cgroup", {{"limit_bytes", limit}, {"fits", forecast.fits_cgroup()}}},
                     {"io_uring", forecast.io_uring.ok()},
                     {"huge_pages", forecast.huge_pages},
                     {"spill_directories", volumes},
                     {"warnings", warnings_for(forecast)}};
  return json_text(json, 2) + "\n";
}

std::string task_shares_text(const Forecast& forecast) {
  std::string text = fmt::format("Execution memory per task, with {} active\n", forecast.tasks);
  for (const Pool which : {Pool::kOnHeap, Pool::kOffHeap}) {
    const alloc::PoolSize& pool = forecast.plan.sizes.pool(which);
    if (pool.unified == 0) continue;
    const TaskShare empty(pool, 0, forecast.tasks);
    const TaskShare cached(pool, pool.storage_region, forecast.tasks);
    text += labelled_row(
        pool_label(which),
        fmt::format("{} to {}; with the storage region full, {} to {}", format_size(empty.least),
                    format_size(empty.most), format_size(cached.least), format_size(cached.most)));
  }
  return text;
}

std::string machine_text(const Forecast& forecast) {
  const auto verdict = [](bool fits) { return fits ? ": fits" : ": DOES NOT FIT"; };
  const auto works = [](const Status& probe) {
    return probe ? "yes" : "no: " + report::printable(probe.message());
  };
  std::string text = "This machine\n";
  text += labelled_row("/dev/shm",
                       format_size(forecast.shm_free) + " free" + verdict(forecast.fits_shm()));
  text += labelled_row("cgroup limit", forecast.cgroup
                                           ? format_size(forecast.cgroup->spare) + " left of " +
                                                 format_size(forecast.cgroup->limit) +
                                                 verdict(forecast.fits_cgroup())
                                           : "none");
  text += labelled_row("huge pages", forecast.huge_pages ? "yes" : "no");
  text += labelled_row("io_uring", works(forecast.io_uring));
  for (const SpillVolume& volume : forecast.volumes) {
    text += labelled_row("spill directory", report::printable(volume.directory) + ", " +
                                                format_size(volume.free_bytes) + " free");
    text += labelled_row("  direct I/O", works(volume.direct_io));
  }
  return text;
}

std::string forecast_as_text(const Forecast& forecast) {
  const coordinator::StorePlan& plan = forecast.plan;
  std::string text = "Store\n" + carve_up_text(plan.sizes);
  text += labelled_row("workers", fmt::format("up to {}", plan.max_workers));
  text += labelled_row(
      "directory",
      fmt::format("{} at start and {} bytes a block: here up to {} for {} blocks",
                  format_size(plan.control_bytes), segment::kDirectoryBytesPerBlock,
                  format_size(std::max(plan.control_bytes,
                                       forecast.most_blocks() * segment::kDirectoryBytesPerBlock)),
                  forecast.most_blocks()));
  text += labelled_row("shared memory", format_size(plan.up_front_bytes) + " at start, at most " +
                                            format_size(plan.segment_bytes) +
                                            (plan.capped ? "" : " and the directory's growth"));
  text += task_shares_text(forecast) + machine_text(forecast);
  for (const std::string& warning : warnings_for(forecast)) {
    text += "Warning: " + report::printable(warning) + "\n";
  }
  return text;
}

Status show_differences(const std::string& store, const coordinator::StoreConfig& config,
                        bool json) {
  const auto found = coordinator::differences_from(store, config);
  if (!found) return found.status();
  Json list = Json::array();
  std::string text;
  for (const auto& [setting, has, asked] : *found) {
    list.push_back({{"setting", setting}, {"has", has}, {"asked", asked}});
    text += report::printable(fmt::format("{}: it has {}, not {}", setting, has, asked)) + "\n";
  }
  return print(json ? json_text(list, 2) + "\n" : text);
}

Status show_plan(const PlanOptions& options) {
  auto config = options.flags.resolve();
  if (!config) return config.status();
  if (options.beside) return show_differences(*options.beside, *config, options.json);
  const auto plan = coordinator::plan_store(*config);
  if (!plan) return plan.status();

  Forecast forecast{.plan = *plan, .tasks = options.tasks};
  std::vector<std::string>& directories = config->spill_directories;
  if (directories.empty()) directories.emplace_back(coordinator::kDefaultSpillDirectory);
  for (const std::string& directory : directories) {
    forecast.volumes.push_back(inspect_spill_volume(directory));
  }
  return print(options.json ? forecast_as_json(forecast) : forecast_as_text(forecast));
}

}  // namespace

void add_plan(Command& root) {
  Command& command = root.subcommand("plan", "Show a store's sizes and whether it fits here");
  auto& options = command.state<PlanOptions>();
  command.count_option("-n,--tasks", options.tasks, "Show each task's share among this many (1)");
  command.option("--beside", "STORE",
                 "Only list the settings that this running store has otherwise",
                 [&options](const std::string& store) {
                   options.beside = store;
                   return Status();
                 });
  command.json_option(options.json);
  options.flags.add_to(command);
  command.examples =
      "spillway plan --on-heap 8g --off-heap 2g --tasks 4\n"
      "spillway plan --conf spark-defaults.conf --json";
  command.run = [&options] { return finish(show_plan(options)); };
}

}  // namespace spillway::tools
