#include "tests/support/test_store.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <random>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/report/monitor.hpp"
#include "shm/segment/memory/store_name.hpp"

namespace spillway::testing {

coordinator::StoreConfig plain_pool(std::uint64_t size) {
  return {.memory =
              alloc::MemorySettings{.on_heap = size, .off_heap = 0, .reserved = 0, .fraction = 1}};
}

std::string unique_store_name() {
  return "test-" + std::to_string(::getpid()) + "-" + std::to_string(std::random_device()());
}

bool remove_segment(const std::string& store) {
  return ::unlink(segment::StoreName::parse(store)->path().c_str()) == 0;
}

TestStore::TestStore(coordinator::StoreConfig config) : config_(std::move(config)) {
  if (config_.store.empty()) config_.store = unique_store_name();
  if (config_.spill_directories.empty() && config_.persist.empty())
    config_.spill_directories = {scratch_.path()};
  start_coordinator();
}

TestStore::~TestStore() {
  if (check_at_end_) {
    EXPECT_TRUE(check());
  }
  coordinator_.reset();
  const Status stopped = coordinator::stop_store(name());
  EXPECT_TRUE(stopped.ok() || stopped.code() == Code::kNoStore) << stopped.message();
}

StoreReport TestStore::report() const { return report::Monitor::open(name())->report().value(); }

::testing::AssertionResult TestStore::check() const {
  const auto checked = coordinator::check_store(name());
  if (!checked || checked->problems.empty()) return succeeded(checked);
  auto failure = ::testing::AssertionFailure();
  for (const std::string& problem : checked->problems) failure << "\n  " << problem;
  return failure;
}

bool TestStore::stop_outside_the_lock(pid_t child) const {
  return stop_when(child, [&] { return report().lock_holder_pid != child; });
}

void TestStore::kill_coordinator() { coordinator_->kill(); }

void TestStore::lose_memory() {
  kill_coordinator();
  remove_segment(name());
  skip_final_check();
}

void TestStore::start_coordinator(const std::function<void()>& prepare) {
  coordinator_.reset();
  std::array<int, 2> ready{};
  if (::pipe(ready.data()) != 0) throw std::runtime_error("pipe");
  const os::Descriptor reading(ready[0]);
  os::Descriptor writing(ready[1]);
  coordinator_.emplace([&] {
    spdlog::set_level(spdlog::level::critical);
    if (prepare) prepare();
    const auto started = coordinator::Coordinator::start(config_);
    const std::string answer = started ? "." : started.message();
    EXPECT_GT(::write(writing.get(), answer.data(), answer.size()), 0);
    if (started) (*started)->run().throw_if_error();
  });
  writing = {};
  std::string answer(4096, '\0');
  answer.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::read(reading.get(), answer.data(), answer.size()))));
  if (answer != ".") throw std::runtime_error("the coordinator did not start: " + answer);
}

}  // namespace spillway::testing
