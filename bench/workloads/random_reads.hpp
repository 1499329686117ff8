#pragma once

#include <random>
#include <string>
#include <vector>

#include "tools/bench/common_work.hpp"
#include "tools/bench/latency.hpp"
#include "tools/bench/spill_files.hpp"

// Random gets that read every byte, of blocks that are in files. Spillway and LMDB run these alike,
// through connections as in common_work.hpp.
namespace spillway::bench {

struct RandomReads {
  static constexpr std::uint64_t kTotal = 640 * kMiB;
  static constexpr std::uint64_t kRoomyTotal = 4 * kGiB;
  static constexpr std::uint64_t kPool = 256 * kMiB;

  std::size_t block_size = kKiB;
  bool cold = false;         // The page cache.
  std::uint64_t shrink = 1;  // Divides the sizes above.
  bool roomy = false;        // More data, and no size for the pool.

  std::size_t blocks() const {
    return std::max<std::size_t>(4, (roomy ? kRoomyTotal : kTotal) / shrink / block_size);
  }
  Payload payload() const { return Payload(block_size, 4 * kMiB); }
};

struct RandomReadTimes {
  // Microseconds for each get, over all readers: of one reader and then, if warm, of two.
  std::vector<Measured> by_readers;
  // Of the files' pages: before a cold run, or the lowest after a warm one.
  double cached_share = 1;
};

struct ReaderRecord {
  Stint stint;
  Latencies latencies = {};
};

// A timed get adds up its words, and the sum is checked afterwards. `next` gives the ids.
template <typename Connection, typename Next>
ReaderRecord read_every_byte(Connection& connection, const RandomReads& work, std::uint64_t most,
                             const Participant& member, Next next) {
  constexpr Duration kLimit = std::chrono::milliseconds(1500);
  Payload payload = work.payload();
  std::vector<std::uint64_t> sums(work.blocks());
  for (BlockId id = 0; id < sums.size(); ++id)
    sums[id] = sum_of_words(payload.of(id, work.block_size));
  Next again = next;

  member.await_start();
  ReaderRecord record;
  Stint& stint = record.stint;
  std::uint64_t sum = 0;
  for (stint.end = stint.begin; stint.operations < most && stint.end - stint.begin < kLimit;
       ++stint.operations) {
    connection.read(next(), [&](std::span<const std::byte> found) { sum += sum_of_words(found); });
    const auto begin = std::exchange(stint.end, Clock::now());
    record.latencies.record(whole_nanoseconds(stint.end - begin));
  }
  for (std::uint64_t done = 0; done < stint.operations; ++done) sum -= sums[again()];
  if (sum != 0) fail(Code::kCorrupt, "blocks came back with other bytes than were put");
  return record;
}

inline Measured microseconds_for_each(const std::vector<ReaderRecord>& records) {
  Measured measured;
  std::vector<Stint> stints;
  for (const ReaderRecord& record : records) {
    measured.latencies.add(record.latencies);
    stints.push_back(record.stint);
  }
  measured.value = together(stints).nanoseconds_each() / 1e3;
  return measured;
}

// A quarter of the blocks, each once, so that most of the files stay cold.
template <typename Connect>
RandomReadTimes time_cold_reads(const Connect& connect, const RandomReads& work,
                                const std::vector<std::string>& directories) {
  drop_cached_files(directories);
  const double cached = cached_share_of_files(directories);
  const std::vector<BlockId> order = shuffled_ids(work.blocks(), 0);
  const auto records = collect_from_processes(1, [&](const Participant& member) {
    auto connection = connect();
    return read_every_byte(connection, work, order.size() / 4, member,
                           [at = order.begin()]() mutable { return *at++; });
  });
  return {{microseconds_for_each(records)}, cached};
}

// Each reader first gets every block, untimed, which fills a pool and faults a mapping in.
template <typename Connect>
RandomReadTimes time_warm_reads(const Connect& connect, const RandomReads& work,
                                const std::vector<std::string>& directories) {
  cache_files(directories);
  RandomReadTimes times;
  for (const std::size_t readers : {1, 2}) {
    times.by_readers.push_back(
        microseconds_for_each(collect_from_processes(readers, [&](const Participant& member) {
          auto connection = connect();
          Payload payload = work.payload();
          for (const BlockId id : shuffled_ids(work.blocks(), member.rank))
            verify_block(connection, payload, id, work.block_size);
          return read_every_byte(
              connection, work, UINT64_MAX, member,
              [random = std::mt19937_64(readers + member.rank), blocks = work.blocks()]() mutable {
                return static_cast<BlockId>(random() % blocks);
              });
        })));
    times.cached_share = std::min(times.cached_share, cached_share_of_files(directories));
  }
  return times;
}

// All blocks must be in the files of those directories.
template <typename Connect>
RandomReadTimes time_random_reads(const Connect& connect, const RandomReads& work,
                                  const std::vector<std::string>& directories) {
  return work.cold ? time_cold_reads(connect, work, directories)
                   : time_warm_reads(connect, work, directories);
}

}  // namespace spillway::bench
