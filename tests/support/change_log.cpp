#include "tests/support/change_log.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <random>

#include "tests/support/data.hpp"

namespace spillway::testing {
namespace {

struct Change {
  Change(std::size_t which, std::uint64_t number)
      : name(fmt::format("{}name-{}", std::string(which % 3 * 20, 'n'), which)),
        seed(number * ChangeLog::kNames + which) {
    std::mt19937_64 random(seed);
    const std::uint64_t kind = random() % 16;
    removes = number == 0 || kind < 2;
    level = kind == 2 ? Level::kMemoryOnly : kind < 6 ? Level::kDiskOnly : Level::kMemoryAndDisk;
    size = random() % (random() % 64 == 0 ? 1200 * kKiB : random() % 4 == 0 ? 80 * kKiB : 3000);
    if (level == Level::kMemoryOnly) size %= 3000;
    group = std::array{"", "", "one", "two"}[random() % 4];
    streams = level == Level::kDiskOnly && random() % 4 == 0;
  }

  bool leaves_nothing_on_disk() const { return removes || level == Level::kMemoryOnly; }

  std::string name;
  std::uint64_t seed;
  bool removes = false;
  bool streams = false;
  Level level = Level::kNone;
  std::uint64_t size = 0;
  std::string group;
};

Status carry_out(const Client& client, const Change& change, std::uint64_t number) {
  const PutOptions options{
      .level = change.level, .group = change.group, .replace = true, .type = number};
  const std::vector<std::byte> bytes = pattern(change.size, change.seed);
  if (change.streams && !change.removes) {
    Result<StreamWriter> stream = client.create_stream(change.name, options);
    const Status written = stream ? stream->write(bytes) : stream.status();
    return written ? stream->seal() : written;
  }
  Status status = change.removes ? Status() : client.put(change.name, bytes, options);
  // Refused for want of memory, it must leave no more on disk than if it had been stored.
  if (change.removes || (status.code() == Code::kNoMemory && change.leaves_nothing_on_disk()))
    status = client.remove(change.name);
  return status.code() == Code::kNotFound ? Status() : status;
}

Result<std::uint64_t> verify_name(const Client& client, std::size_t which, std::uint64_t first,
                                  std::uint64_t last) {
  const std::string name = Change(which, 0).name;
  const auto wrong = [&](const std::string& how) {
    return Status(Code::kCorrupt,
                  fmt::format("{} should be at change {} to {}, and {}", name, first, last, how));
  };
  const Result<View> view = client.get(name);
  if (view.code() == Code::kNotFound) {
    for (std::uint64_t number = first; number <= last; ++number) {
      if (Change(which, number).leaves_nothing_on_disk()) return number;
    }
    return wrong("is a lost block");
  }
  if (!view) return wrong(view.message());
  const Change change(which, view->type());
  const Result<BlockInfo> info = client.info(name);
  if (view->type() < first || view->type() > last)
    return wrong(fmt::format("is at {}", view->type()));
  if (change.leaves_nothing_on_disk() || view->size() != change.size ||
      !is_pattern(view->bytes(), change.seed)) {
    return wrong("has wrong bytes");
  }
  if (!info || info->level != change.level || info->group != change.group)
    return wrong("has another level or group");
  return view->type();
}

}  // namespace

ChangeLog::ChangeLog() {
  using All = std::array<Counts, kNames>;
  void* shared =
      ::mmap(nullptr, sizeof(All), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  counts_.reset(static_cast<All*>(shared), [](All* all) { ::munmap(all, sizeof(All)); });
}

Status ChangeLog::change(const Client& client, std::size_t name) const {
  Counts& counts = (*counts_)[name];
  const std::uint64_t number = counts.begun = counts.done + 1;
  Status status = carry_out(client, Change(name, number), number);
  if (status) counts.done = number;
  return status;
}

Status ChangeLog::flush(const Client& client) const {
  Numbers done{};
  for (std::size_t name = 0; name < kNames; ++name) done[name] = (*counts_)[name].done;
  if (Status flushed = client.flush(); !flushed) return flushed;
  for (std::size_t name = 0; name < kNames; ++name) {
    std::atomic<std::uint64_t>& flushed = (*counts_)[name].flushed;
    for (std::uint64_t was = flushed; was < done[name]; was = flushed)
      flushed.compare_exchange_weak(was, done[name]);
  }
  return {};
}

ChangeLog::Numbers ChangeLog::flushed() const {
  Numbers numbers{};
  for (std::size_t name = 0; name < kNames; ++name) numbers[name] = (*counts_)[name].flushed;
  return numbers;
}

ChangeLog::Numbers ChangeLog::begun() const {
  Numbers numbers{};
  for (std::size_t name = 0; name < kNames; ++name) numbers[name] = (*counts_)[name].begun;
  return numbers;
}

Result<ChangeLog::Numbers> ChangeLog::verify(const Client& client, const Range& range) {
  Numbers found{};
  for (std::size_t name = 0; name < kNames; ++name) {
    const auto number = verify_name(client, name, range.flushed[name], range.begun[name]);
    if (!number) return number.status();
    found[name] = *number;
  }
  return found;
}

void ChangeLog::go_on_from(const Numbers& found) const {
  for (std::size_t name = 0; name < kNames; ++name) {
    Counts& counts = (*counts_)[name];
    counts.begun = counts.done = counts.flushed = found[name];
  }
}

}  // namespace spillway::testing
