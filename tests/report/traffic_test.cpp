
#include "shm/store/statistics/disk_traffic.hpp"
#include "tests/report/live.hpp"

namespace spillway::testing {
namespace {

void read_in_pieces(StreamReader& stream, std::uint64_t bytes) {
  std::vector<std::byte> piece(256 * kKiB);
  for (; bytes != 0; bytes -= piece.size()) ASSERT_OK(stream.read(piece));
}

TEST(Traffic, AWriteHasOneLatencyForEachBlockHoweverItIsWritten) {
  const TestStore store(20 * kMiB);
  const Client client = store.attach();
  ASSERT_OK((Series{"evicted", 4, 8 * kMiB}.put(client)));
  ASSERT_OK((Series{"direct", 2, 8 * kMiB}.put(client, kOnDisk)));
  ASSERT_OK(put_block(client, "too large", 24 * kMiB));
  ASSERT_OK(put_block(client, "one frame", 300 * kKiB, kOnDisk));
  EXPECT_TRUE(eventually([&] {
    const DiskReport disk = store.report().disk;
    return disk.pending_writes == 0 && disk.spilled_blocks >= 6 &&
           disk.write_latency.count == disk.spilled_blocks;
  }));
}

TEST(Traffic, AStreamCountsAsOneBlockFromWhereverItIsRead) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "large", 8 * kMiB));
  const auto restored = [&] {
    const DiskReport disk = store.report().disk;
    return std::array{disk.restored_blocks, disk.restore_latency.count, disk.restored_bytes / kMiB};
  };
  StreamReader stream = client.open_stream("large").value();
  read_in_pieces(stream, 8 * kMiB);
  EXPECT_THAT(restored(), ::testing::ElementsAre(1, 1, 8));
  stream = client.open_stream("large").value();
  ASSERT_OK(stream.seek(2 * kMiB));
  read_in_pieces(stream, 3 * kMiB);
  stream = client.open_stream("large").value();
  EXPECT_THAT(restored(), ::testing::ElementsAre(2, 2, 11));
}

TEST(Traffic, TimeThatReadersShareCountsOnce) {
  const TestStore store(kMiB);
  const auto mapped = map_segment(store.name());
  const auto began = segment::Clock::now() - std::chrono::seconds(100);
  for (alloc::Id slot = 2; slot < 6; ++slot) store::BlockRead(*mapped, slot).count(1, began);
  const auto span = std::chrono::nanoseconds(segment::Clock::now() - began);
  EXPECT_NEAR(static_cast<double>(store.report().disk.read_busy_ns) / span.count(), 1, 0.5);
  EXPECT_EQ(store.report().disk.restored_blocks, 4U);
}

TEST(Traffic, TheSpillLimitIsNoDiskError) {
  StoreConfig config = plain_pool(kMiB);
  config.spill.limit = 8 * kMiB;
  const TestStore store(config);
  ASSERT_EQ((Series{"block", 8, 2 * kMiB}.put(store.attach(), kOnDisk).code()), Code::kNoSpace);
  EXPECT_EQ(store.report().disk.write_errors, 0U);
  EXPECT_THAT(status_of(store),
              ::testing::AllOf(HasSubstr("for lack of disk space: 1"), HasSubstr("--spill-limit"),
                               Not(HasSubstr("errors"))));
}

}  // namespace
}  // namespace spillway::testing
