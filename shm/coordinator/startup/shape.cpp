#include "shm/coordinator/startup/shape.hpp"

#include <fmt/format.h>
#include <grp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <charconv>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/segment/memory/backing.hpp"

namespace spillway::coordinator {
namespace {

Result<std::int64_t> find_unix_group(const std::string& text) {
  gid_t gid = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), gid);
  if (error == std::errc() && end == text.data() + text.size()) return std::int64_t{gid};
  group entry{};
  group* found = nullptr;
  std::vector<char> buffer(kMiB);  // It lists the members.
  ::getgrnam_r(text.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr) return std::int64_t{found->gr_gid};
  return Status(Code::kInvalidArgument,
                "--share-with: there is no group '" + text + "'; give a name or a gid");
}

// The kernel picks the TSC as its clock only if it runs steadily and in step on all cores.
bool kernel_trusts_tsc() {
  std::string source;
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
  return source == "tsc";
}

std::uint64_t physical_memory() {
  return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

// The quarter is for balloons. Four times the result must leave a process room for several stores.
std::uint64_t longest_arena_for(const alloc::CarveUp& sizes) {
  // A pool is mapped twice, and workers mostly have the coordinator's `ulimit -v`.
  rlimit addresses{};
  ::getrlimit(RLIMIT_AS, &addresses);
  const auto ample =
      std::min<std::uint64_t>({physical_memory() / 4 * 5, 2048 * kGiB, addresses.rlim_cur / 4});
  return alloc::round_up(std::max({ample, sizes.pools[0].arena(), sizes.pools[1].arena()}),
                         segment::kHugePageSize);
}

// More than the machine could hold, up to what any process has the addresses for.
std::uint64_t blocks_that_fill_memory() {
  return std::min<std::uint64_t>(physical_memory() / segment::kDirectoryBytesPerBlock,
                                 segment::kMaxBlocks / 2);
}

Status require_between(const char* flag, std::uint64_t value, std::uint64_t most) {
  if (value >= 1 && value <= most) return {};
  return {Code::kInvalidArgument,
          fmt::format("{} is {} but must be from 1 to {}", flag, value, most)};
}

std::string parent_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

// Exact where rounding would make two sizes look alike.
std::string describe_size(std::uint64_t size, std::uint64_t other) {
  return size != other && format_size(size) == format_size(other) ? fmt::format("{} bytes", size)
                                                                  : format_size(size);
}

std::string describe_pools(const alloc::CarveUp& sizes, const alloc::CarveUp& other) {
  std::string text;
  for (const Pool which : {Pool::kOnHeap, Pool::kOffHeap}) {
    const alloc::PoolSize& pool = sizes.pool(which);
    if (pool.self_sizing) {
      text += fmt::format("{}an {} pool that sizes itself", text.empty() ? "" : " and ",
                          which == Pool::kOnHeap ? "on-heap" : "off-heap");
    }
    if (pool.unified == 0 || pool.self_sizing) continue;
    text += fmt::format("{}an {} pool of {} (storage region {})", text.empty() ? "" : " and ",
                        which == Pool::kOnHeap ? "on-heap" : "off-heap",
                        describe_size(pool.unified, other.pool(which).unified),
                        describe_size(pool.storage_region, other.pool(which).storage_region));
  }
  return text;
}

segment::Shape present_shape(const segment::Segment& segment) {
  segment::Shape shape = segment.shape;
  for (std::size_t index = 0; index < shape.sizes.pools.size(); ++index) {
    const std::uint64_t given = segment.control.pools[index].given;
    const bool self_sizing = given == alloc::kSelfSizing;
    shape.sizes.pools[index] =
        alloc::pool_of(self_sizing ? alloc::kLeastCeiling : given, shape.sizes.storage_fraction);
    shape.sizes.pools[index].self_sizing = self_sizing;
  }
  return shape;
}

std::vector<Difference> differences(const segment::Preamble& preamble, const segment::Shape& has,
                                    const segment::Shape& wanted, const StoreConfig& config) {
  std::vector<Difference> found;
  const auto differ = [&](const char* what, const auto& own, const auto& asked) {
    found.push_back({what, fmt::format("{}", own), fmt::format("{}", asked)});
  };
  if (config.memory && wanted.sizes.pools != has.sizes.pools) {
    differ("sizes", describe_pools(has.sizes, wanted.sizes),
           describe_pools(wanted.sizes, has.sizes));
  }
  if (config.memory && wanted.sizes.user != has.sizes.user) {
    differ("user memory", describe_size(has.sizes.user, wanted.sizes.user),
           describe_size(wanted.sizes.user, has.sizes.user));
  }
  if (config.max_blocks && wanted.max_blocks != has.max_blocks)
    differ("--max-blocks", has.max_blocks, wanted.max_blocks);
  if (config.max_workers && wanted.max_workers != has.max_workers)
    differ("--max-workers", has.max_workers, wanted.max_workers);
  if (config.share_with && wanted.shared_with != has.shared_with) {
    differ("--share-with", has.shared_with < 0 ? "no group" : std::to_string(has.shared_with),
           wanted.shared_with);
  }
  if (config.unroll_threshold && wanted.unroll_threshold != has.unroll_threshold) {
    differ("unroll threshold", describe_size(has.unroll_threshold, wanted.unroll_threshold),
           describe_size(wanted.unroll_threshold, has.unroll_threshold));
  }
  if (config.unroll_growth && wanted.unroll_growth != has.unroll_growth)
    differ("unroll growth", has.unroll_growth, wanted.unroll_growth);

  const std::vector<std::string> directories = preamble.spill_directories();
  const std::string data_directory = has.persistent != 0 ? directories.front() : "none";
  if (!config.persist.empty() && resolved_path(config.persist) != data_directory)
    differ("--persist", data_directory, resolved_path(config.persist));
  const std::vector<std::string> asked =
      name_spill_directories(config.spill_directories, preamble.id());
  const auto is_used = [&](const std::string& directory) {
    return parent_of(directory) == data_directory ||
           std::ranges::count(directories.begin() + 1, directories.end(), parent_of(directory),
                              parent_of) != 0;
  };
  // A persistent store remembers its directories, so some may be left out.
  if ((has.persistent != 0 ? config.lasting_directories() : config.spill_directories).empty() ||
      (has.persistent != 0 ? std::ranges::all_of(asked, is_used) : asked == directories)) {
    return found;
  }
  const auto parents = [&](const std::vector<std::string>& paths) {
    std::string text;
    for (const std::string& path : paths)
      text += (text.empty() ? "" : ",") + (path == data_directory ? path : parent_of(path));
    return text;
  };
  differ("--spill-dir", parents(directories), parents(asked));
  return found;
}

}  // namespace

Result<segment::Shape> shape_for(const StoreConfig& config) {
  const Result<alloc::CarveUp> sizes =
      alloc::carve_up(config.memory.value_or(alloc::MemorySettings{.self_sizing = true}));
  if (!sizes) return sizes.status();
  const std::uint64_t max_blocks = config.max_blocks.value_or(blocks_that_fill_memory());
  const std::uint64_t max_workers = config.max_workers.value_or(256);
  const std::uint64_t threshold = config.unroll_threshold.value_or(kMiB);
  const double growth = config.unroll_growth.value_or(1.5);
  for (const Status& valid : {require_between("--max-blocks", max_blocks, segment::kMaxBlocks),
                              require_between("--max-workers", max_workers, segment::kMaxWorkers),
                              require_between("the unroll threshold", threshold, alloc::kMaxSize),
                              require_between("the count of spill sub-directories",
                                              config.spill.sub_directories, 65536)}) {
    if (!valid) return valid;
  }
  if (!(growth > 1))
    return Status(Code::kInvalidArgument, "the unroll growth factor must be above 1");
  const Result<std::int64_t> gid =
      config.share_with ? find_unix_group(*config.share_with) : std::int64_t{-1};
  if (!gid) return gid.status();

  return segment::Shape{.sizes = *sizes,
                        .longest_arena = longest_arena_for(*sizes),
                        .max_blocks = static_cast<std::uint32_t>(max_blocks),
                        .max_workers = static_cast<std::uint32_t>(max_workers),
                        .unroll_threshold = threshold,
                        .unroll_growth = growth,
                        .created_unix_seconds = std::time(nullptr),
                        .shared_with = *gid,
                        .spill_sub_directories = config.spill.sub_directories,
                        .stamps_from_tsc = kernel_trusts_tsc() ? 1U : 0U,
                        .max_blocks_chosen = config.max_blocks ? 1U : 0U,
                        .persistent = config.persist.empty() ? 0U : 1U};
}

Result<segment::Shape> shape_after_upgrade(segment::Shape old, const StoreConfig& config) {
  const Result<segment::Shape> fresh = shape_for(config);
  if (!fresh) return fresh.status();
  old.longest_arena = longest_arena_for(old.sizes);
  old.stamps_from_tsc = fresh->stamps_from_tsc;
  if (old.max_blocks_chosen == 0) {
    old.max_blocks =
        config.max_blocks ? fresh->max_blocks : std::max(old.max_blocks, fresh->max_blocks);
    old.max_blocks_chosen = fresh->max_blocks_chosen;
  }
  return old;
}

Status require_adoptable(const segment::StoreName& name, const segment::Preamble& preamble,
                         const segment::Shape& has, const StoreConfig& config) {
  const Result<segment::Shape> wanted = shape_for(config);
  if (!wanted) return wanted.status();
  const std::vector<Difference> found = differences(preamble, has, *wanted, config);
  if (found.empty()) return {};
  const Difference& first = found.front();
  return {Code::kInvalidArgument,
          fmt::format("store {} exists with other {}: it has {}, and you ask for {}; serve it "
                      "without that setting, or choose another --store. To change the setting, {}",
                      name.text(), first.setting, first.has, first.asked,
                      first.setting == "sizes"
                          ? "run `spillway resize` once it is served"
                          : fmt::format("`spillway stop` it first, which {} its blocks",
                                        has.persistent != 0 ? "saves" : "deletes"))};
}

// A service is restarted with the flags that it was first given.
Status require_adoptable(const segment::Segment& segment, const StoreConfig& config) {
  if (require_adoptable(segment.file.name(), segment.preamble, segment.shape, config)) return {};
  return require_adoptable(segment.file.name(), segment.preamble, present_shape(segment), config);
}

Result<std::vector<Difference>> differences_from(std::string_view store,
                                                 const StoreConfig& config) {
  const Result<segment::Shape> wanted = shape_for(config);
  if (!wanted) return wanted.status();
  const auto opened = segment::Segment::open(store);
  if (!opened) return opened.status();
  std::vector<Difference> found =
      differences((*opened)->preamble, present_shape(**opened), *wanted, config);
  const segment::DiskStatistics& disk = (*opened)->control.statistics.disk;
  if (const std::uint64_t own = disk.given_limit, asked = config.spill.limit;
      asked != 0 && asked != own)
    found.push_back({"--spill-limit", own == 0 ? "none" : describe_size(own, asked),
                     describe_size(asked, own)});
  const auto differ_if = [&](const char* what, bool own, std::optional<bool> asked, const char* on,
                             const char* off) {
    if (asked && *asked != own) found.push_back({what, own ? on : off, own ? off : on});
  };
  differ_if("--when-full", disk.evict_when_full != 0, config.evict_when_full, "evict", "refuse");
  differ_if("--spill-compress", disk.compress != 0,
            config.spill_compress_given ? std::optional(config.spill.compress) : std::nullopt, "on",
            "off");
  return found;
}

}  // namespace spillway::coordinator
