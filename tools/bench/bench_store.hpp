#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "shm/coordinator/config.hpp"
#include "shm/report/monitor.hpp"
#include "spillway/client.hpp"
#include "tools/bench/blocks.hpp"
#include "tools/hosting/private_store.hpp"

namespace spillway::bench {

// As --memory gives.
inline alloc::MemorySettings one_pool(std::uint64_t size) {
  return {.on_heap = size, .off_heap = 0, .reserved = 0, .fraction = 1};
}

// What the kernel has counted for the coordinator, over all its threads.
struct CoordinatorUsage {
  Duration cpu = {};
  std::uint64_t context_switches = 0;
  // Both stay 0 for files in memory, and on a kernel that does not account for I/O.
  std::uint64_t device_bytes_read = 0;
  std::uint64_t device_bytes_written = 0;
};

// The same for workers, by getrusage().
struct WorkerUsage {
  Duration cpu = {};
  std::uint64_t device_bytes_read = 0;
};
WorkerUsage usage_of(int who);

// A store of the benchmark's own. Everything here throws Error on failure.
class BenchStore {
 public:
  explicit BenchStore(const coordinator::StoreConfig& config);

  std::string name() const { return store_.name(); }
  Client attach() const { return Client::attach(store_.name()).value(); }
  // Also fails if the store has had trouble that would spoil a figure.
  StoreReport report() const;
  CoordinatorUsage coordinator_usage() const;
  // Waits for the writes that the coordinator has taken on.
  DiskReport drain() const;
  // Leaves every block only on disk, and returns the spill directories.
  std::vector<std::string> empty_pool(std::uint64_t pool_size) const;

 private:
  tools::PrivateStore store_;
  report::Monitor monitor_;
};

// Spillway's side of common_work.hpp.
template <typename BlockName = Name>
class Connection {
 public:
  explicit Connection(Client client, const PutOptions& options = {})
      : client_(std::move(client)), options_(options) {}

  void put(BlockId id, std::span<const std::byte> bytes) const {
    Result<Writer> writer = client_.create(BlockName(id).text(), bytes.size(), options_);
    std::memcpy(writer->bytes().data(), bytes.data(), bytes.size());
    writer->seal().throw_if_error();
  }
  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) const {
    const Result<View> view = client_.get(BlockName(id).text());
    visit(view->bytes());
  }
  void remove(BlockId id) const { client_.remove(BlockName(id).text()).throw_if_error(); }

  const Client& client() const { return client_; }
  const PutOptions& options() const { return options_; }

 private:
  Client client_;
  PutOptions options_;
};

// The same, putting with one call.
template <typename BlockName = Name>
class WholeConnection : public Connection<BlockName> {
 public:
  using Connection<BlockName>::Connection;

  void put(BlockId id, std::span<const std::byte> bytes) const {
    this->client().put(BlockName(id).text(), bytes, this->options()).throw_if_error();
  }
};

}  // namespace spillway::bench
