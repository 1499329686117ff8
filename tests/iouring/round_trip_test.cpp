#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "iouring/format/page.hpp"
#include "tests/iouring/disk.hpp"

namespace spillway::iouring {
namespace {

SPILLWAY_TEST_ON_EACH_BACKEND(SpillRoundTrip);

std::vector<Block> blocks_of_awkward_sizes(std::size_t shift) {
  std::vector<Block> blocks;
  for (const std::size_t size : std::initializer_list<std::size_t>{
           0, 1, 511, 4096, 40'000, 65'536, 65'537, kMiB - 1, kMiB, kMiB + 1, 2 * kMiB + 70'000}) {
    blocks.push_back(make_block("size " + std::to_string(size), size, shift));
  }
  return blocks;
}

TEST_P(SpillRoundTrip, AnySizeAtAnyAlignmentInEitherMode) {
  for (const SpillMode mode : {SpillMode::kAuto, SpillMode::kBuffered}) {
    setup.options.mode = mode;
    ASSERT_OK(open());
    EXPECT_EQ(store->stats().backend, GetParam() == Backend::kUring ? "io_uring" : "threads");
    EXPECT_EQ(store->stats().direct,
              mode == SpillMode::kAuto && probe_direct_io(scratch.path()).ok());
    for (const std::size_t shift : {0, 67}) {
      auto blocks = blocks_of_awkward_sizes(shift);
      ASSERT_OK(write(blocks));
      EXPECT_OK(read(blocks));
      EXPECT_OK(read(blocks, 67));
      for (const Block& block : blocks) EXPECT_OK(verify(block));
    }
  }
}

TEST_P(SpillRoundTrip, NamesAreDataAndNeverPaths) {
  std::vector<Block> blocks;
  for (const char* name : {"../../x", "a/b", "%s%n", "\"\n"}) blocks.push_back(make_block(name, 9));
  blocks.push_back(make_block(std::string(255, 'n'), kMiB));
  ASSERT_OK(write(blocks));
  EXPECT_OK(read(blocks));
  EXPECT_EQ(files().size(), 2);

  Block too_long = make_block(std::string(256, 'n'), 1);
  EXPECT_EQ(write(too_long).code(), Code::kInvalidArgument);
}

TEST_P(SpillRoundTrip, ALargeBlockGetsItsOwnFile) {
  std::vector blocks{make_block("small", 10), make_block("large", 512 * kKiB + 1),
                     make_block("medium", 512 * kKiB)};
  ASSERT_OK(write(blocks));
  EXPECT_NE(blocks[1].location.file, blocks[0].location.file);
  EXPECT_EQ(blocks[2].location.file, blocks[0].location.file);
  EXPECT_OK(read(blocks));
}

TEST_P(SpillRoundTrip, AStreamTakesFramesInAnyOrderAndAgainAfterARestart) {
  Block stream = make_block("stream", 2 * kMiB + 77);
  stream.location = begin_stream(stream.name);
  ASSERT_OK(write_frame(stream, 2));
  ASSERT_OK(write_frame(stream, 0));
  EXPECT_EQ(read(stream).code(), Code::kCorrupt);

  ASSERT_OK(open({&stream, 1}));
  ASSERT_OK(write_frame(stream, 0));
  ASSERT_OK(write_frame(stream, 1));
  EXPECT_OK(read(stream));
  EXPECT_OK(verify(stream));
}

TEST_P(SpillRoundTrip, FramesBeyondFourGibibytesAreAddressed) {
  const Location stream = begin_stream("huge");
  const Bytes last = pattern(1, 7);
  EXPECT_OK(await(start_write("huge", last, stream, 4096)));
  EXPECT_EQ(frame_of(stream, "huge", 4096, 1), last);
}

TEST_P(SpillRoundTrip, CompressionShrinksTextAndLeavesNoiseRaw) {
  setup.options.compress = true;
  ASSERT_OK(open());
  std::vector text{make_text_block("small", 5000), make_text_block("frame", kMiB),
                   make_text_block("large", 3 * kMiB + 1)};
  ASSERT_OK(write(text));
  EXPECT_LT(store->stats().used_bytes, kMiB / 2);
  EXPECT_LT(allocated_bytes(), kMiB / 2);

  auto noise = blocks_of_awkward_sizes(0);
  ASSERT_OK(write(noise));
  EXPECT_EQ(noise[3].location.length, 32 + noise[3].name.size() + 4096);
  EXPECT_OK(read(noise));

  setup.options.compress = false;
  ASSERT_OK(open(text));
  EXPECT_OK(read(text));
  EXPECT_OK(read(text, 3));
  for (const Block& block : text) EXPECT_OK(verify(block));
}

TEST_P(SpillRoundTrip, ABacklogOfSmallBlocksTravelsInFewLargeRequests) {
  auto blocks = make_blocks(5000, 4096);
  ASSERT_OK(write(blocks));
  EXPECT_LE(faults->writes, 21);
  EXPECT_LT(store->stats().used_bytes, 5000 * 4096 * 102 / 100);
  EXPECT_OK(read(blocks));
}

TEST_P(SpillRoundTrip, AHeaderCostsAMediumBlockOnlyASector) {
  auto blocks = make_blocks(64, 64 * kKiB);
  ASSERT_OK(write(blocks));
  EXPECT_LT(faults->bytes_written, 64 * 64 * kKiB * 102 / 100);
  EXPECT_OK(read(blocks));
}

TEST_P(SpillRoundTrip, AStreamOutgrowsItsFirstSize) {
  const Location stream = begin_stream("long");
  const Bytes frame = pattern(kMiB, 3);
  for (const std::uint64_t index : {0, 15, 16, 17, 100}) start_write("long", frame, stream, index);
  for (const WriteRequest& request : write_requests) ASSERT_OK(await(request));
  for (const std::uint64_t index : {0, 15, 16, 17, 100})
    EXPECT_EQ(frame_of(stream, "long", index, kMiB), frame);
}

TEST_P(SpillRoundTrip, ReadsPassAStalledBacklogOfWritesWhoseDepthIsBounded) {
  Block early = make_block("early", 100);
  ASSERT_OK(write(early));
  faults->stall_writes = true;
  const Bytes frame = pattern(kMiB, 1);
  for (int i = 0; i < 20; ++i) start_write("backlog", frame);
  EXPECT_OK(read(early));
  ASSERT_TRUE(comes_about([&] { return faults->held >= 16; }));
  EXPECT_EQ(faults->held, 16);
  faults->stall_writes = false;
  for (const WriteRequest& request : write_requests) EXPECT_OK(await(request));
}

TEST_P(SpillRoundTrip, LargeAlignedBlocksAreNotCopied) {
  // A copy made when the write was placed would not see what happens during the stall.
  Block block = make_block("lent", 256 * kKiB);
  faults->stall_writes = true;
  const WriteRequest& lent = start_write(block.name, block.content.bytes());
  ASSERT_TRUE(comes_about([&] { return faults->held == 1; }));
  block.content.bytes()[30'000] ^= std::byte{1};
  faults->stall_writes = false;
  ASSERT_OK(await(lent));
  block.location = lent.location;
  EXPECT_THAT(read(block).message(), HasSubstr("checksum"));
}

TEST_P(SpillRoundTrip, BytesThatChangeDuringAWriteHarmNoNeighbour) {
  for (const bool compress : {false, true}) {
    setup.options.compress = compress;
    ASSERT_OK(open());
    std::vector blocks{make_block("before", 100), make_text_block("changing", 200'000),
                       make_block("after", 100)};
    std::atomic<bool> stop = false;
    std::thread scribbler([&, bytes = blocks[1].content.bytes()] {
      for (int round = 0; !stop; ++round) std::memset(bytes.data(), round, bytes.size());
    });
    EXPECT_OK(write(blocks));
    stop = true;
    scribbler.join();
    EXPECT_OK(read(blocks[0]));
    EXPECT_OK(read(blocks[2]));
  }
}

TEST_P(SpillRoundTrip, NoByteBeyondABlockIsTouched) {
  constexpr std::size_t kMapped = 128 * kKiB;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, kMapped + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + kPage, kMapped, PROT_READ | PROT_WRITE), 0);
  const std::span all(pages + kPage, kMapped);
  for (const auto bytes : {all, all.subspan(13), all.last(100)}) {
    const WriteRequest& written = start_write("edge", bytes);
    ASSERT_OK(await(written));
    EXPECT_OK(read_into(written.location, "edge", bytes));
  }
  munmap(pages, kMapped + 2 * kPage);
}

TEST_P(SpillRoundTrip, OneCopyServesSeveralReadsAtOnce) {
  Block block = make_block("popular", 70'000);
  ASSERT_OK(write(block));
  EXPECT_OK(read(std::vector<Block>(40, block)));
}

TEST_P(SpillRoundTrip, ClosingWithIoInFlightFinishesNoRequest) {
  const Bytes bytes = pattern(4 * kMiB, 1);
  const WriteRequest& unfinished = start_write("unfinished", bytes);
  store->poll();
  ASSERT_TRUE(testing::eventually([&] { return faults->writes == 4; }));
  store.reset();
  EXPECT_FALSE(unfinished.done);
}

}  // namespace
}  // namespace spillway::iouring
