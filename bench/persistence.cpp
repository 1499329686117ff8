// Runs one workload on a persistent store for compare.py, and prints its figures as JSON.
// Usage: spillway_persistence CASE DIRECTORY BLOCKS BLOCK_SIZE
// The cases are load, spill, spill-scratch, replace and cache.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <filesystem>
#include <random>
#include <string>
#include <thread>

#include "tools/bench/bench_store.hpp"
#include "tools/bench/spill_files.hpp"

namespace spillway::bench {
namespace {

struct Job {
  std::string directory;
  BlockId blocks = 0;
  std::uint64_t block_size = 0;

  std::uint64_t bytes() const { return blocks * block_size; }
  // A quarter of the data, so that most of it must leave memory.
  coordinator::StoreConfig store(bool persistent) const {
    coordinator::StoreConfig config{.memory = one_pool(std::min(bytes() / 4, 256 * kMiB))};
    config.spill_directories = {directory};
    if (persistent) config.persist = directory;
    return config;
  }
};

void put_all(const Client& client, Payload& payload, const Job& job) {
  for (BlockId id = 0; id < job.blocks; ++id)
    client.put(Name(id).text(), payload.of(id, job.block_size)).throw_if_error();
}

void verify_some(const Client& client, Payload& payload, const Job& job) {
  for (BlockId id = 0; id < job.blocks; id += 97)
    payload.verify(id, job.block_size, client.get(Name(id).text())->bytes());
}

void load_and_reopen(const Job& job) {
  Payload payload(job.block_size);
  Duration loading{};
  std::uint64_t device_bytes = 0;
  {
    const BenchStore store(job.store(true));
    const Client client = store.attach();
    const auto started = Clock::now();
    put_all(client, payload, job);
    client.flush().throw_if_error();
    loading = Clock::now() - started;
    device_bytes = store.coordinator_usage().device_bytes_written;
  }
  const auto started = Clock::now();
  const BenchStore store(job.store(true));
  const Duration reopening = Clock::now() - started;
  if (store.report().blocks != job.blocks) fail(Code::kCorrupt, "blocks were lost");
  verify_some(store.attach(), payload, job);
  std::printf(R"({"load": %f, "reopen": %f, "reached_device": %d})", seconds(loading),
              seconds(reopening), static_cast<int>(device_bytes >= job.bytes()));
}

// The rate is of what is durable at the end, which in a scratch store leaves out some of the pool.
void spill_all(const Job& job, bool persistent) {
  Payload payload(job.block_size);
  const BenchStore store(job.store(persistent));
  const Client client = store.attach();
  const auto started = Clock::now();
  put_all(client, payload, job);
  if (persistent) client.flush().throw_if_error();
  const std::uint64_t bytes = persistent ? job.bytes() : store.report().disk.spilled_bytes;
  if (!persistent) sync_file_systems({job.directory});
  const double rate = mib_per_second(bytes, Clock::now() - started);
  const bool reached = store.coordinator_usage().device_bytes_written >= bytes;
  verify_some(client, payload, job);
  std::printf(R"({"rate": %f, "reached_device": %d})", rate, static_cast<int>(reached));
}

std::uint64_t allocated_in(const std::string& directory) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (struct stat found{}; ::lstat(entry.path().c_str(), &found) == 0)
      bytes += static_cast<std::uint64_t>(found.st_blocks) * 512;
  }
  return bytes;
}

// Replaces each block ten times on average, at random and as fast as it can.
void replace_endlessly(const Job& job) {
  Payload payload(job.block_size);
  const BenchStore store(job.store(true));
  const Client client = store.attach();
  put_all(client, payload, job);
  client.flush().throw_if_error();
  std::uint64_t most = 0;
  {
    const std::jthread watcher([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(20)))
        most = std::max(most, allocated_in(job.directory));
    });
    std::mt19937 random(job.blocks);
    for (std::uint64_t left = std::uint64_t{10} * job.blocks; left > 0; --left) {
      const auto id = static_cast<BlockId>(random() % job.blocks);
      client.put(Name(id).text(), payload.of(id, job.block_size), {.replace = true})
          .throw_if_error();
    }
    client.flush().throw_if_error();
  }
  verify_some(client, payload, job);
  std::printf(R"({"peak": %f})", static_cast<double>(most) / static_cast<double>(job.bytes()));
}

// An evicting cache with room for half of the blocks. They are asked for at random, and each miss
// is put. Only the last of three rounds is measured, by when the files have aged.
void use_as_cache(const Job& job) {
  coordinator::StoreConfig config = job.store(true);
  config.memory = one_pool(job.bytes() / 16);
  config.spill.limit = job.bytes() / 2;
  config.evict_when_full = true;
  Payload payload(job.block_size);
  const BenchStore store(config);
  const Client client = store.attach();
  std::mt19937 random(job.blocks);
  const auto bytes_put_in_a_round = [&] {
    std::uint64_t bytes = 0;
    for (std::uint64_t left = std::uint64_t{2} * job.blocks; left > 0; --left) {
      const auto id = static_cast<BlockId>(random() % job.blocks);
      const Status found = client.get(Name(id).text()).status();
      if (found.code() != Code::kNotFound) {
        found.throw_if_error();
        continue;
      }
      client.put(Name(id).text(), payload.of(id, job.block_size)).throw_if_error();
      bytes += job.block_size;
    }
    return bytes;
  };
  for (int round = 0; round < 2; ++round) bytes_put_in_a_round();
  const std::uint64_t before = store.coordinator_usage().device_bytes_written;
  const auto started = Clock::now();
  const std::uint64_t bytes = bytes_put_in_a_round();
  const double rate = mib_per_second(bytes, Clock::now() - started);
  const std::uint64_t written = store.coordinator_usage().device_bytes_written - before;
  std::printf(R"({"rate": %f, "written": %f, "reached_device": %d})", rate,
              static_cast<double>(written) / static_cast<double>(bytes),
              static_cast<int>(written >= bytes / 2));
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  namespace bench = spillway::bench;
  try {
    if (argc != 5)
      bench::fail(spillway::Code::kInvalidArgument, "arguments: CASE DIRECTORY BLOCKS BLOCK_SIZE");
    const std::string name = argv[1];
    const bench::Job job{argv[2], static_cast<bench::BlockId>(std::stoul(argv[3])),
                         std::stoull(argv[4])};
    if (name == "load") {
      bench::load_and_reopen(job);
    } else if (name == "spill" || name == "spill-scratch") {
      bench::spill_all(job, name == "spill");
    } else if (name == "replace") {
      bench::replace_endlessly(job);
    } else if (name == "cache") {
      bench::use_as_cache(job);
    } else {
      bench::fail(spillway::Code::kInvalidArgument, "no case is called " + name);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
