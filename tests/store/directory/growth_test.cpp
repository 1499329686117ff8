#include <sys/mman.h>
#include <sys/resource.h>

#include <fstream>
#include <map>
#include <thread>

#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/coordinator/admin/admin.hpp"
#include "shm/segment/memory/backing.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

std::uint64_t address_space() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

Status put_numbered(const Client& client, int from, int to, const PutOptions& options = {}) {
  for (int i = from; i < to; ++i) {
    if (Status put = client.put(std::to_string(i), std::to_string(i), options); !put) return put;
  }
  return {};
}

// Like one in another process, it has to catch up with what others add.
Client attach_with_own_mapping(const TestStore& store) {
  detail::Session* session = detail::Session::open(map_segment(store.name()), {}).value();
  return detail::Access::make<Client>(std::make_shared<detail::Attachment>(session));
}

TEST(Growth, SmallBlocksSpillAndAreBoundedByNoCount) {
  const TestStore store(kMiB);
  const Client early = attach_with_own_mapping(store);
  constexpr int kCount = 70'000;
  ASSERT_OK(put_numbered(store.attach(), 0, kCount));
  for (int i = 0; i < kCount; i += 701)
    EXPECT_EQ(early.get(std::to_string(i))->text(), std::to_string(i));
  EXPECT_EQ(store.report().blocks, kCount);
  EXPECT_GT(store.report().counters.evictions, kCount / 2);
}

TEST(Growth, AGetNeverMissesWhileTheDirectoryGrowsAndACheckFindsNoFault) {
  const TestStore store(4 * kMiB);
  std::atomic<int> stored = 0;
  const std::jthread writer([&, client = store.attach()] {
    for (int i = 0; i < 40'000; stored = ++i)
      ASSERT_OK(client.put(std::to_string(i), "", kInMemory));
  });
  const Client reader = attach_with_own_mapping(store);
  for (int gets = 0, known = 0; known < 40'000 && !HasFailure(); known = stored, ++gets) {
    if (known > 0) {
      EXPECT_TRUE(reader.contains(std::to_string(gets * 7919LL % known)));
    }
    if (gets % 20'000 == 0) {
      EXPECT_TRUE(store.check());
    }
  }
  EXPECT_TRUE(eventually([&] { return coordinator::check_store(store.name())->totals_checked; }));
}

TEST(Growth, AClientMapsOnlyWhatIsInUseAndSaysSoWhenItCanMapNoMore) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs address space of its own";
  const TestStore store(kMiB);
  const Latch limited;
  const Latch grown;
  Child small([&] {
    const std::uint64_t before = address_space();
    const Client client = store.attach();
    EXPECT_LT(address_space() - before, 24 * kMiB);
    rlimit limit{address_space() + kMiB, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    limited.post();
    ASSERT_TRUE(grown.wait());
    EXPECT_TRUE(fails_with(client.get("39999"), Code::kNoMemory, {"ulimit -v"}));
    EXPECT_TRUE(fails_with(client.put("new", ""), Code::kNoMemory, {"ulimit -v"}));

    limit.rlim_cur += 32 * kMiB;
    setrlimit(RLIMIT_AS, &limit);
    EXPECT_OK(client.get("39999"));
    EXPECT_OK(client.put("new", ""));
  });
  ASSERT_TRUE(limited.wait());
  const Client client = store.attach();
  for (int i = 0; i < 40'000; ++i) ASSERT_OK(client.put(std::to_string(i), ""));
  grown.post();
  EXPECT_EQ(small.wait(), 0);
}

TEST(Growth, NeverMapsOverSomethingElse) {
  const TestStore store(kMiB);
  const auto mapped = map_segment(store.name());
  void* next = mapped->writable(mapped->layout.keys.offset + 512 * kKiB);
  ASSERT_EQ(mmap(next, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
            next);
  ASSERT_OK(put_numbered(store.attach(), 0, 9000));
  EXPECT_TRUE(fails_with(mapped->catch_up(), Code::kNoMemory, {"attach again"}));
  munmap(next, 4096);
  EXPECT_OK(mapped->catch_up());
}

TEST(Growth, TheMappingsOfOneProcessLeaveEachOtherRoom) {
  StoreConfig config = plain_pool(kMiB);
  config.max_blocks = kSanitized ? 10'000'000 : 500'000'000;  // 30 TiB in all.
  const TestStore store(config);
  std::map<const std::byte*, std::shared_ptr<segment::Segment>> by_address;
  for (int i = 0; i < 100; ++i) {
    const auto mapped = map_segment(store.name());
    by_address[mapped->writable(0)] = mapped;
  }
  const std::byte* end = nullptr;
  for (const auto& [base, mapped] : by_address) {
    EXPECT_GE(base, end);
    end = mapped->writable(mapped->layout.total);
  }
}

TEST(Growth, EverySlotOfSeveralStoresCanBeAttachedInOneProcess) {
  StoreConfig config = plain_pool(kMiB);
  config.max_workers = 300;
  const std::array stores{TestStore(config), TestStore(config), TestStore(config)};
  const std::uint64_t before = address_space();
  std::vector<Client> clients;
  for (std::uint64_t slot = 0; slot < config.max_workers; ++slot) {
    for (const TestStore& store : stores) clients.push_back(store.attach());
  }
  for (std::size_t first = 0; first < stores.size(); ++first)
    ASSERT_OK(put_numbered(clients[first], 0, 9000));
  for (const Client& client : clients) {
    ASSERT_OK(client.put("own", "bytes", {.replace = true}));
    ASSERT_EQ(client.get("8999")->text(), "8999");
  }
  if (!kSanitized) {
    EXPECT_LT(address_space() - before, 256 * kMiB);
  }
}

TEST(Growth, AttachingAgainGetsPastWhatIsInTheWay) {
  const TestStore store(kMiB);
  const Client first = store.attach();
  const auto mapped = segment::Segment::open_shared(store.name()).value();
  void* next = mapped->writable(mapped->layout.keys.offset + 512 * kKiB);
  ASSERT_EQ(mmap(next, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
            next);
  ASSERT_OK(put_numbered(attach_with_own_mapping(store), 0, 9000));
  EXPECT_TRUE(fails_with(first.get("8999"), Code::kNoMemory, {"attach again"}));
  EXPECT_OK(store.attach().get("8999"));
  munmap(next, 4096);
}

TEST(Growth, StopsShortOfTheEndOfDevShm) {
  with_private_mounts([] {
    mount_tmpfs("/dev/shm", 16 * kMiB);
    const TestStore store(kMiB);
    const Client client = store.attach();
    Status put;
    for (int i = 0; put; ++i) put = client.put(std::to_string(i), "");
    EXPECT_TRUE(fails_with(put, Code::kNoSpace, {"directory", "/dev/shm", "--shm-size"}));
    EXPECT_GE(segment::shm_free_bytes(), 256 * kKiB);
  });
}

TEST(Growth, StopsShortOfTheCgroupsLimit) {
  with_private_mounts([] {
    const TestStore store(kMiB);
    const Client client = store.attach();
    mount_tmpfs("/sys/fs/cgroup", kMiB);
    fs::create_directory("/sys/fs/cgroup/memory");
    const auto report = [](std::uint64_t cache) {
      for (const char* file : {"memory.max", "memory/memory.limit_in_bytes", "memory.current",
                               "memory/memory.usage_in_bytes"})
        std::ofstream(std::string("/sys/fs/cgroup/") + file) << kGiB;
      std::ofstream("/sys/fs/cgroup/memory.stat") << "inactive_file " << cache;
      std::ofstream("/sys/fs/cgroup/memory/memory.stat") << "total_inactive_file " << cache;
    };
    report(kMiB);
    EXPECT_TRUE(fails_with(put_numbered(client, 0, 9000), Code::kNoSpace, {"cgroup", "1.0 GiB"}));
    report(kGiB / 2);
    EXPECT_OK(put_numbered(client, 9000, 10'000));
  });
}

}  // namespace
}  // namespace spillway::testing
