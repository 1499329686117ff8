#include "tests/torture/record.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tests/support/data.hpp"

namespace spillway::torture {
namespace {

static_assert(std::atomic<Version>::is_always_lock_free);

// In each lane the first runs of names are in no group, the next in a named one, the rest in RDDs.
constexpr std::size_t kUngroupedRuns = 3;
constexpr std::size_t kNamedRuns = 2;

std::size_t run_in_lane(std::size_t index) { return index % kNamesPerLane / kNamesPerGroup; }
bool is_partition(std::size_t index) { return run_in_lane(index) >= kUngroupedRuns + kNamedRuns; }

std::string describe_versions(const std::vector<Version>& versions) {
  std::string text;
  for (const Version& version : versions) {
    text += fmt::format(" [{} bytes, {}{}]", std::uint64_t{version.size},
                        traits(version.level).name, version.owned ? ", owned" : "");
  }
  return text;
}

}  // namespace

std::string group_of(std::size_t index) {
  if (run_in_lane(index) < kUngroupedRuns) return {};
  return fmt::format("{}_{}", is_partition(index) ? "rdd" : "group", index / kNamesPerGroup);
}

std::string block_name(std::size_t index) {
  if (is_partition(index)) return fmt::format("{}_{}", group_of(index), index % kNamesPerGroup);
  // Every third is too long for its directory entry.
  return std::string(index % 3 == 0 ? 40 + index % 200 : 1, 'b') + std::to_string(index);
}

std::string computed_name(std::size_t index) { return "computed-" + std::to_string(index); }

Level any_level(Random& random) {
  constexpr std::array kMixedLevels{
      Level::kMemoryAndDiskSer, Level::kMemoryAndDiskSer, Level::kMemoryAndDiskSer,
      Level::kMemoryAndDisk,    Level::kOffHeap,          Level::kOffHeap,
      Level::kMemoryOnly,       Level::kMemoryOnlySer,    Level::kDiskOnly};
  return kMixedLevels[random.below(kMixedLevels.size())];
}

std::uint64_t Version::seed() const {
  return std::uint64_t{size} << 32U | std::uint64_t{life} << 16U | std::uint64_t{nonce} << 1U | 1U;
}

bool Version::matches(std::span<const std::byte> bytes, TypeTag found_type) const {
  return exists() && bytes.size() == size && found_type == type() &&
         testing::is_pattern(bytes, seed());
}

void History::begin(Version next) {
  versions_[(begun_ + 1) % versions_.size()] = next;
  ++begun_;
}

void History::settle_on(Version found) {
  begin(found);
  acknowledge();
}

std::vector<Version> History::since(std::uint64_t mark) const {
  std::vector<Version> versions;
  for (const std::uint64_t last = begun_; mark <= last; ++mark) {
    versions.push_back(versions_[mark % versions_.size()]);
  }
  if (versions.size() > versions_.size() / 2) throw Failure("hang: one read outlasted its record");
  return versions;
}

std::shared_ptr<Record> Record::map() {
  void* memory =
      ::mmap(nullptr, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw Failure("cannot map the record");
  return {new (memory) Record(), [](Record* record) { ::munmap(record, sizeof(Record)); }};
}

bool Record::may_be_missing(std::size_t index, Version version) const {
  return !traits(version.level).disk ||
         (version.owned && version.life != lanes[index / kNamesPerLane].life);
}

void Record::judge_miss(std::size_t index, std::uint64_t mark) const {
  const std::vector<Version> versions = names[index].since(mark);
  if (std::ranges::none_of(versions, [&](Version one) { return may_be_missing(index, one); })) {
    throw Failure("lost block " + block_name(index) + ":" + describe_versions(versions));
  }
}

Version Record::judge_hit(std::size_t index, std::uint64_t mark, std::span<const std::byte> bytes,
                          TypeTag type) {
  ++verified_reads;
  verified_bytes += bytes.size();
  const std::vector<Version> versions = names[index].since(mark);
  for (const Version& version : versions) {
    if (version.matches(bytes, type)) return version;
  }
  throw Failure(fmt::format("wrong bytes in block {}: read {}, expected one of{}",
                            block_name(index), bytes.size(), describe_versions(versions)));
}

Version Record::judge_get(std::size_t index, std::uint64_t mark, const Result<View>& view) {
  if (allow(view, "get", Code::kNotFound))
    return judge_hit(index, mark, view->bytes(), view->type());
  judge_miss(index, mark);
  return {};
}

void Record::judge_removal(std::size_t index, bool found) const {
  const Version old = names[index].latest();
  if (found && !old.exists())
    throw Failure("block " + block_name(index) + " came back from the dead");
  if (!found && !may_be_missing(index, old))
    throw Failure("lost block " + block_name(index) + ": remove did not find it");
}

void Record::resolve(const Client& client, std::size_t index) {
  History& history = names[index];
  const std::string name = block_name(index);
  // Until someone has taken the lock, a dead holder's commit may be only half published.
  allow(client.expect_blocks("no such group", 0), "expect_blocks");
  const Result<View> view = client.get(name, {.promote = false});
  const Result<BlockInfo> info = client.info(name);
  if (!allow(view, "get", Code::kNotFound) || !allow(info, "info", Code::kNotFound)) {
    judge_miss(index, history.mark());
    return history.settle_on({});
  }
  judge_hit(index, history.mark(), view->bytes(), view->type());
  for (const Version& version : history.since(history.mark())) {
    // Two empty blocks have the same bytes.
    if (version.level == info->level && version.owned == info->owned &&
        version.matches(view->bytes(), view->type()) && info->group == group_of(index)) {
      return history.settle_on(version);
    }
  }
  throw Failure("block " + name + " has the wrong level, owner or group");
}

void Record::report_failure(const std::string& message) {
  if (failing.exchange(true)) return;
  message.copy(failure.data(), failure.size() - 1);
  failed = true;
}

void Record::throw_if_failed() const {
  if (!failing) return;
  if (!failed) ::sleep(1);  // Its reporter is still writing, or was killed at it.
  throw Failure(failed ? failure.data() : "a worker failed and was killed before it said why");
}

std::uint64_t Record::operations() const {
  std::uint64_t total = 0;
  for (const Lane& lane : lanes) total += lane.operations;
  return total;
}

}  // namespace spillway::torture
