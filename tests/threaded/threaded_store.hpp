#pragma once

#include <spdlog/spdlog.h>

#include <functional>
#include <thread>
#include <vector>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {

// A store whose coordinator is a thread of this process, where TSan can watch it.
class ThreadedStore {
 public:
  explicit ThreadedStore(std::uint64_t pool_size,
                         iouring::Backend backend = iouring::Backend::kAuto)
      : config_(plain_pool(pool_size)) {
    spdlog::set_level(spdlog::level::err);
    config_.store = unique_store_name();
    config_.max_blocks = 1024;
    config_.unroll_threshold = 4 * kKiB;
    config_.spill_directories = {scratch_.path()};
    config_.spill.backend = backend;
    start();
  }
  ThreadedStore(const ThreadedStore&) = delete;
  ThreadedStore& operator=(const ThreadedStore&) = delete;
  ~ThreadedStore() {
    const auto checked = coordinator::check_store(config_.store);
    EXPECT_TRUE(checked && checked->problems.empty())
        << (checked ? checked->problems.front() : checked.message());
    stop(coordinator::Coordinator::Exit::kRemoveStore);
  }

  Client attach() const { return Client::attach(config_.store).value(); }
  void restart_coordinator() {
    stop(coordinator::Coordinator::Exit::kKeepStore);
    start();
  }

 private:
  void start() {
    coordinator_ = coordinator::Coordinator::start(config_).value();
    thread_ = std::thread([this] { EXPECT_OK(coordinator_->run()); });
  }
  void stop(coordinator::Coordinator::Exit how) {
    coordinator_->request_stop(how);
    thread_.join();
    coordinator_.reset();
  }

  ScratchDirectory scratch_;
  coordinator::StoreConfig config_;
  std::unique_ptr<coordinator::Coordinator> coordinator_;
  std::thread thread_;
};

// Returns when all have ended.
inline void on_threads(std::size_t count, const std::function<void(std::size_t)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    threads.emplace_back([&, i] { EXPECT_NO_THROW(body(i)); });
}

inline ::testing::AssertionResult becomes_idle(const Client& client) {
  const auto idle = [&] {
    const PoolReport pool = client.report()->on_heap;
    return pool.free == pool.unified && pool.active_tasks == 0;
  };
  if (eventually(idle)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << to_json(*client.report());
}

}  // namespace spillway::testing
