#include <atomic>
#include <barrier>
#include <random>

#include "tests/threaded/threaded_store.hpp"

namespace spillway::testing {
namespace {

constexpr std::size_t kThreads = 6;
constexpr std::size_t kSharedNames = 40;

// Every name always has a block, whose size seeds its bytes.
class Churn {
 public:
  Churn(Client client, std::uint64_t seed) : client_(std::move(client)), random_(seed) {}

  void write(std::size_t index) {
    const std::size_t size = random_() % (random_() % 3 == 0 ? 200 * kKiB : 4 * kKiB);
    Writer writer = client_.create(name(index), size, options()).value();
    fill_pattern(writer.bytes(), size);
    EXPECT_OK(writer.seal());
  }

  void step() {
    const std::size_t index = random_() % kSharedNames;
    switch (random_() % 8) {
      case 0:
      case 1:
        return write(index);
      case 2:
        return write_stream(index);
      case 3:
        return read_stream(index);
      case 4:
        return look(index);
      default:
        EXPECT_TRUE(is_pattern(view_.bytes(), view_.size())) << "it changed under its view";
        view_ = client_.get(name(index)).value();
        EXPECT_TRUE(is_pattern(view_.bytes(), view_.size()));
    }
  }

  static std::string name(std::size_t index) {
    return std::string(index * 2, 'n') + std::to_string(index);
  }

 private:
  PutOptions options() {
    return {.level = random_() % 8 == 0 ? Level::kDiskOnly : Level::kMemoryAndDisk,
            .replace = true};
  }

  void write_stream(std::size_t index) {
    constexpr std::size_t kPiece = 10'000;
    const std::size_t size = (1 + random_() % 8) * kPiece;
    const std::vector<std::byte> bytes = pattern(size, size);
    StreamWriter stream = client_.create_stream(name(index), options()).value();
    for (std::size_t at = 0; at < size; at += kPiece) {
      EXPECT_OK(stream.write(std::span(bytes).subspan(at, kPiece)));
    }
    if (random_() % 4 != 0) view_ = stream.seal_to_view().value();
  }

  void read_stream(std::size_t index) const {
    StreamReader reader = client_.open_stream(name(index)).value();
    std::vector<std::byte> bytes(reader.size());
    EXPECT_EQ(reader.read(bytes).value(), bytes.size());
    EXPECT_TRUE(is_pattern(bytes, bytes.size()));
  }

  void look(std::size_t index) {
    EXPECT_OK(client_.info(name(index)));
    EXPECT_OK(client_.prefetch(std::array{name(index)}));
    hold_ = client_.hold(name(index)).value();
    EXPECT_OK(client_.list());
    EXPECT_OK(client_.report());
  }

  Client client_;
  std::mt19937_64 random_;
  View view_;
  Hold hold_;
};

void churn(const std::vector<Client>& clients, const std::function<void()>& meanwhile = [] {}) {
  const Client& first = clients.front();
  for (std::size_t i = 0; i < kSharedNames; ++i) Churn(first, i).write(i);
  on_threads(kThreads, [&](std::size_t thread) {
    Churn worker(clients[thread % clients.size()], 1000 + thread);
    for (int step = 1; step <= 200; ++step) {
      worker.step();
      if (thread == 0 && step % 40 == 0) meanwhile();
    }
  });
  EXPECT_GT(first.report()->counters.evictions, 0);
  EXPECT_GT(first.report()->disk.restored_blocks, 0);
  for (std::size_t i = 0; i < kSharedNames; ++i) EXPECT_OK(first.remove(Churn::name(i)));
  EXPECT_TRUE(becomes_idle(first));
}

TEST(Threads, OnOneClientReplaceAndReadBlocksUnderPressure) {
  const ThreadedStore store(kMiB);
  churn({store.attach()});
}

TEST(Threads, OnSeveralClientsReplaceAndReadBlocksUnderPressure) {
  const ThreadedStore store(kMiB, iouring::Backend::kThreads);
  churn({store.attach(), store.attach(), store.attach()});
}

TEST(Threads, GoOnThroughCoordinatorRestarts) {
  ThreadedStore store(kMiB);
  churn({store.attach(), store.attach()}, [&] { store.restart_coordinator(); });
}

TEST(Threads, KeepMorePinsOnOneBlockThanItsCellCounts) {
  const ThreadedStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("a", pattern(kMiB, 1), {.level = Level::kMemoryOnly}));
  std::optional<View> lasting = client.get("a").value();
  on_threads(kThreads, [&](std::size_t thread) {
    for (std::size_t round = 0; round < 300; ++round) {
      std::vector<std::pair<View, Hold>> pins;
      while (pins.size() <= (round + thread) % 20) {
        pins.emplace_back(client.get("a").value(), client.hold("a").value());
      }
    }
  });
  EXPECT_EQ(client.put("b", "x", {.level = Level::kMemoryOnly}).code(), Code::kNoMemory);
  lasting.reset();
  EXPECT_OK(client.put("b", "x", {.level = Level::kMemoryOnly}));
}

TEST(Threads, ComputeEachBlockOnceAndWakeThoseWhoWait) {
  const ThreadedStore store(kMiB);
  const std::array clients{store.attach(), store.attach()};
  std::array<std::atomic<int>, 50> computed{};
  on_threads(kThreads, [&](std::size_t thread) {
    const Client& client = clients[thread % clients.size()];
    for (std::size_t i = 0; i < computed.size(); ++i) {
      const auto compute = [&](Claim claim) {
        ++computed[i];
        Writer writer = claim.create(1000).value();
        fill_pattern(writer.bytes(), i);
        return writer.seal_to_view();
      };
      const std::string name = std::to_string(i);
      const Result<View> view = thread == 0 ? client.get(name, {.wait = kDefaultTimeout})
                                            : client.get_or_compute(name, compute);
      EXPECT_TRUE(view->size() == 1000 && is_pattern(view->bytes(), i));
    }
  });
  for (const std::atomic<int>& count : computed) EXPECT_EQ(count, 1);
}

TEST(Threads, AttachAndLeaveTheirHandlesToOthers) {
  const ThreadedStore store(kMiB);
  std::array<View, kThreads> views;
  std::barrier swap(kThreads);
  on_threads(kThreads, [&](std::size_t thread) {
    for (int round = 0; round < 20; ++round) {
      const std::string name = std::to_string(thread * 100 + round);
      Writer writer = store.attach().create(name, 100, {.owned = true}).value();
      fill_pattern(writer.bytes(), thread);
      views[thread] = writer.seal_to_view().value();
      swap.arrive_and_wait();
      const std::size_t other = (thread + 1) % kThreads;
      const View taken = std::move(views[other]);
      EXPECT_TRUE(taken.size() == 100 && is_pattern(taken.bytes(), other));
      swap.arrive_and_wait();
    }
  });
  EXPECT_TRUE(becomes_idle(store.attach()));
}

}  // namespace
}  // namespace spillway::testing
