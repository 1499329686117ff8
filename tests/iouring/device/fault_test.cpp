#include "tests/iouring/disk.hpp"

namespace spillway::iouring {
namespace {

SPILLWAY_TEST_ON_EACH_BACKEND(SpillFaults);

std::vector<Block> mixed_blocks(const std::string& prefix) {
  std::vector<Block> blocks = make_blocks(40, 3000, prefix);
  for (Block& block : make_blocks(20, 70'000, prefix + "medium")) blocks.push_back(block);
  blocks.push_back(make_block(prefix + "unaligned", 300'000, 5));
  blocks.push_back(make_block(prefix + "large", 2 * kMiB + 1));
  blocks.push_back(make_text_block(prefix + "text", kMiB + 999));
  return blocks;
}

TEST_P(SpillFaults, ShortTransfersInterruptionsAndReorderingAreHidden) {
  faults->short_percent = 60;
  faults->eintr_percent = 20;
  faults->eagain_percent = 20;
  faults->reorder_percent = 50;
  auto blocks = mixed_blocks("");
  for (int seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    faults->seed = seed;
    setup.options.compress = seed % 2 == 1;
    setup.options.mode = seed < 2 ? SpillMode::kAuto : SpillMode::kBuffered;
    ASSERT_OK(open());
    ASSERT_OK(write(blocks));
    EXPECT_OK(read(blocks));
  }
  EXPECT_GT(faults->injected, 100);
}

TEST_P(SpillFaults, EndlessEagainBecomesAnError) {
  Block block = make_block("b", 100);
  ASSERT_OK(write(block));
  faults->eagain_percent = 100;
  EXPECT_EQ(write(block).code(), Code::kIo);
}

TEST_P(SpillFaults, FailedWritesLeaveNothingAndSpillingResumes) {
  for (const auto& [error, code] : {std::pair(ENOSPC, Code::kNoSpace), {EIO, Code::kIo}}) {
    faults->write_error_after = 10'000;
    faults->write_error = error;
    auto blocks = mixed_blocks("");
    EXPECT_FALSE(write(blocks).ok());
    for (const Block& block : blocks) EXPECT_EQ(block.status.code(), code) << block.name;
    EXPECT_EQ(store->stats().failed_directories, 1);
    EXPECT_TRUE(all_is_given_back());

    faults->write_error = 0;
    ASSERT_OK(write(blocks));
    EXPECT_OK(read(blocks));
    EXPECT_EQ(store->stats().failed_directories, 0);
    release(blocks);
  }
}

TEST_P(SpillFaults, UnderRandomErrorsEveryAcceptedBlockIsWholeAndNothingLeaks) {
  faults->write_error = EIO;
  faults->error_percent = 25;
  faults->reorder_percent = 50;
  std::vector<Block> accepted;
  std::size_t offered = 0;
  for (int round = 0; round < 5; ++round) {
    auto blocks = mixed_blocks(std::to_string(round));
    (void)write(blocks);
    offered += blocks.size();
    std::erase_if(blocks, [](const Block& block) { return !block.status; });
    accepted.insert(accepted.end(), blocks.begin(), blocks.end());
  }
  EXPECT_GT(accepted.size(), 0);
  EXPECT_LT(accepted.size(), offered);
  EXPECT_OK(read(accepted));
  release(accepted);
  EXPECT_TRUE(all_is_given_back());
}

TEST_P(SpillFaults, AFailedFrameFailsAloneAndItsStreamCanBeReleased) {
  Block stream = make_block("stream", kMiB + 1);
  stream.location = begin_stream(stream.name);
  ASSERT_OK(write_frame(stream, 0));
  faults->write_error = ENOSPC;
  EXPECT_EQ(write_frame(stream, 1).code(), Code::kNoSpace);
  release({&stream, 1});
  EXPECT_TRUE(all_is_given_back());
  EXPECT_EQ(write_frame(stream, 1).code(), Code::kIo);
}

TEST_P(SpillFaults, NoWriteIsLeftInAPackThatIsLost) {
  // Deleted before the write, known to be lost before it, and lost while it is under way.
  for (const int when : {0, 1, 2}) {
    Block first = make_block("first", 100);
    Block next = make_block("next", 100);
    ASSERT_OK(write(first));
    if (when == 0) std::filesystem::remove(file_of(first));
    if (when == 1) store->note_lost(first.location.file);
    faults->stall_writes = true;
    const WriteRequest& request = start_write(next.name, next.content.bytes());
    ASSERT_TRUE(comes_about([&] { return faults->held == 1; }));
    if (when == 2) store->note_lost(first.location.file);
    faults->stall_writes = false;
    ASSERT_OK(await(request));
    next.location = request.location;
    EXPECT_NE(next.location.file, first.location.file) << when;
    EXPECT_OK(read(next));
    EXPECT_EQ(store->stats().failed_directories, 0);
    release(std::array{first, next});
    ASSERT_TRUE(all_is_given_back());
  }
}

TEST_P(SpillFaults, AFrameForAFileThatIsLostFailsAndBlamesNoDirectory) {
  for (const bool cut : {false, true}) {
    Block stream = make_block("stream", 2 * kMiB);
    stream.location = begin_stream(stream.name);
    ASSERT_OK(write_frame(stream, 0));
    if (cut) std::filesystem::resize_file(file_of(stream), 100);
    if (!cut) std::filesystem::remove(file_of(stream));
    for (int again = 0; again < 2; ++again) EXPECT_EQ(write_frame(stream, 1).code(), Code::kIo);
    EXPECT_TRUE(store->is_lost(stream.location.file));
    EXPECT_EQ(store->stats().failed_directories, 0);
    release({&stream, 1});
    ASSERT_TRUE(all_is_given_back());
  }
}

TEST_P(SpillFaults, AFailingDirectoryIsSetAsideAndGetsAnotherChanceWhenNoneIsLeft) {
  const std::string first = setup.directories[0];
  const std::string second = add_directory("second");
  ASSERT_OK(open());
  const auto count_in = [&](const std::string& directory, const std::vector<Block>& blocks) {
    return std::count_if(blocks.begin(), blocks.end(), [&](const Block& block) {
      return file_of(block).string().starts_with(directory);
    });
  };
  auto spread = mixed_blocks("spread");
  ASSERT_OK(write(spread));
  EXPECT_GT(count_in(first, spread), 0);
  EXPECT_GT(count_in(second, spread), 0);

  faults->confine_errors_to("/first/");
  faults->write_error = EIO;
  auto moved = mixed_blocks("moved");
  ASSERT_OK(write(moved));
  EXPECT_EQ(count_in(first, moved), 0);
  EXPECT_EQ(store->stats().failed_directories, 1);
  EXPECT_THAT(warnings, ::testing::ElementsAre(HasSubstr(first + " is set aside")));
  const std::uint64_t failures = faults->injected;
  auto later = mixed_blocks("later");
  ASSERT_OK(write(later));
  EXPECT_EQ(faults->injected, failures);

  faults->confine_errors_to("/second/");
  auto back = mixed_blocks("back");
  ASSERT_OK(write(back));
  EXPECT_EQ(count_in(second, back), 0);
  for (const auto& blocks : {spread, moved, later, back}) EXPECT_OK(read(blocks));
}

TEST_P(SpillFaults, ADirectoryThatVanishesIsSetAside) {
  add_directory("second");
  ASSERT_OK(open());
  std::filesystem::remove_all(setup.directories[0]);
  auto blocks = mixed_blocks("");
  ASSERT_OK(write(blocks));
  EXPECT_EQ(store->stats().failed_directories, 1);

  ASSERT_OK(open(blocks));
  EXPECT_EQ(store->stats().failed_directories, 1);
  EXPECT_OK(read(blocks));
}

TEST_P(SpillFaults, AnotherProcessCanSteerAThrottledDevice) {
  store.reset();
  faults->stall_writes = true;
  faults->bytes_per_second = 100 * kMiB;
  Child writer([&] {
    Block block = make_block("b", 3 * kMiB);
    ASSERT_OK(open());
    EXPECT_OK(write(block));
    store.reset();
  });
  ASSERT_TRUE(spillway::testing::eventually([&] { return faults->held == 3; }));
  EXPECT_EQ(faults->bytes_written, 0);
  faults->stall_writes = false;
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_GE(faults->bytes_written, 3 * kMiB);
}

}  // namespace
}  // namespace spillway::iouring
