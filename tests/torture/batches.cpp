#include "tests/torture/batches.hpp"

#include "tests/support/data.hpp"

namespace spillway::torture {
namespace {

// A batch has one set of options, so its names are those of one group, from `first` on.
void put_batch(Record& record, const Client& client, std::size_t first, std::uint16_t life,
               Random& random) {
  const Level level = any_level(random);
  const std::uint64_t largest = random.one_in(4) ? 100 * kKiB : 5 * kKiB;
  std::array<std::string, kNamesPerGroup> names;
  std::array<std::vector<std::byte>, kNamesPerGroup> payloads;
  std::vector<NamedBytes> blocks;
  for (std::size_t i = 0; i < kNamesPerGroup; ++i) {
    Version next;
    next.size = random.below(largest);
    next.level = level;
    next.life = life;
    next.nonce = random.next();
    names[i] = block_name(first + i);
    payloads[i] = testing::pattern(next.size, next.seed());
    blocks.push_back({names[i], payloads[i]});
    record.names[first + i].begin(next);
  }
  const std::string group = group_of(first);
  const std::vector<Status> written = client.put_many(
      blocks,
      {.level = level, .group = group.starts_with("rdd") ? "" : group.c_str(), .replace = true});
  for (std::size_t i = 0; i < kNamesPerGroup; ++i) {
    History& history = record.names[first + i];
    if (allow(written.at(i), "put_many", traits(level).disk ? Code::kOk : Code::kNoMemory)) {
      history.acknowledge();
    } else {
      history.settle_on(history.latest());
    }
  }
}

void remove_batch(Record& record, const Client& client, std::size_t first) {
  std::vector<std::string> names;
  for (std::size_t index = first; index < first + kNamesPerGroup; ++index) {
    names.push_back(block_name(index));
    record.names[index].begin({});
  }
  const std::vector<Status> removed = client.remove_many(names);
  for (std::size_t i = 0; i < kNamesPerGroup; ++i) {
    record.judge_removal(first + i, allow(removed.at(i), "remove_many", Code::kNotFound));
    record.names[first + i].acknowledge();
  }
}

void get_batch(Record& record, const Client& client, Random& random) {
  std::vector<std::string> names;
  std::vector<std::pair<std::size_t, std::uint64_t>> marks;
  for (std::uint64_t left = 1 + random.below(12); left > 0; --left) {
    const std::size_t index = random.below(kNames);
    names.push_back(block_name(index));
    marks.emplace_back(index, record.names[index].mark());
  }
  const auto views = client.get_many(names, {.promote = random.one_in(2)});
  for (std::size_t i = 0; i < names.size(); ++i)
    record.judge_get(marks[i].first, marks[i].second, views.at(i));
}

}  // namespace

void use_batch(Record& record, const Client& client, std::size_t lane, std::uint16_t life,
               Random& random) {
  const std::size_t first =
      lane * kNamesPerLane + random.below(kNamesPerLane / kNamesPerGroup) * kNamesPerGroup;
  if (const std::uint64_t roll = random.below(8); roll < 3) {
    put_batch(record, client, first, life, random);
  } else if (roll < 4) {
    remove_batch(record, client, first);
  } else {
    get_batch(record, client, random);
  }
  ++record.batches;
}

}  // namespace spillway::torture
