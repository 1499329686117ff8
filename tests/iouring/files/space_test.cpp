#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "iouring/format/page.hpp"
#include "shm/os/descriptor.hpp"
#include "tests/iouring/disk.hpp"

namespace spillway::iouring {
namespace {

SPILLWAY_TEST_ON_EACH_BACKEND(SpillSpace);

// Removes all but every `step`th block, and returns those removed.
std::vector<Block> thin_out(std::vector<Block>& blocks, std::size_t step) {
  std::vector<Block> kept;
  std::vector<Block> removed;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    (i % step == 0 ? kept : removed).push_back(blocks[i]);
  }
  blocks = kept;
  return removed;
}

TEST_P(SpillSpace, DiskUseFallsToWhatIsLive) {
  auto blocks = make_blocks(500, 16 * kKiB);
  ASSERT_OK(write(blocks));
  EXPECT_GE(allocated_bytes(), 500 * 16 * kKiB);
  release(thin_out(blocks, 100));
  run_until([&] { return store->stats().used_bytes <= 5 * 24 * kKiB; });
  EXPECT_LE(allocated_bytes(), 6 * 24 * kKiB);
  EXPECT_OK(read(blocks));

  release(blocks);
  EXPECT_TRUE(all_is_given_back());
}

TEST_P(SpillSpace, APageIsKeptWhileAnyRecordOnItLives) {
  auto blocks = make_blocks(300, 1500);
  ASSERT_OK(write(blocks));
  const std::uint64_t before = store->stats().used_bytes;
  release(thin_out(blocks, 7));
  run_until([&] { return store->stats().used_bytes < before; });
  EXPECT_OK(read(blocks));
}

TEST_P(SpillSpace, AReleaseWaitsForTheReadsOfItsCopy) {
  std::vector blocks{make_block("being read", 100'000), make_block("idle", 100'000)};
  ASSERT_OK(write(blocks));
  const std::uint64_t before = store->stats().used_bytes;
  faults->stall_reads = true;
  Bytes into(100'000);
  const Request& reading = start_read(blocks[0].location, blocks[0].name, into.size(), 0, into);
  release(blocks);
  run_until([&] { return store->stats().used_bytes < before; });
  faults->stall_reads = false;
  run_until([&] { return reading.done && store->stats().used_bytes == 0; });
  EXPECT_OK(reading.status);
}

TEST_P(SpillSpace, TheLimitIsHonouredAndReleasedSpaceServesTheNextWrite) {
  setup.options.limit = 2 * kMiB;
  ASSERT_OK(open());
  auto blocks = make_blocks(64, 64 * kKiB);
  const Status refused = write(blocks);
  EXPECT_EQ(refused.code(), Code::kNoSpace);
  EXPECT_THAT(refused.message(), HasSubstr("--spill-limit"));
  std::erase_if(blocks, [](const Block& block) { return !block.status; });
  EXPECT_GE(blocks.size(), 30);
  EXPECT_LE(allocated_bytes(), 2 * kMiB);
  EXPECT_EQ(store->limit_bytes(), 2 * kMiB);
  EXPECT_EQ(store->stats().failed_directories, 0);
  EXPECT_OK(read(blocks));

  Block large = make_block("large", kMiB + 1);
  EXPECT_EQ(write(large).code(), Code::kNoSpace);
  large.location = begin_stream(large.name);
  EXPECT_EQ(write_frame(large, 0).code(), Code::kNoSpace);

  release(blocks);
  EXPECT_OK(write_frame(large, 0));
}

TEST_P(SpillSpace, AWriteWithoutRoomWaitsForAReleaseOrARefusal) {
  setup.options.limit = 10 * kPage;
  ASSERT_OK(open());
  refuses = false;
  Block old = make_block("old", 8 * kPage - 100);
  ASSERT_OK(write(old));
  const Block huge = make_block("huge", 12 * kPage - 100);
  const Block next = make_block("next", 5 * kPage - 100);
  const Request& hopeless = start_write(huge.name, huge.content.bytes());
  const Request& waiting = start_write(next.name, next.content.bytes());
  run_until([&] { return store->shortfall() != 0; });
  EXPECT_EQ(store->shortfall(), 10 * kPage);

  store->refuse_for_lack_of_room();
  EXPECT_EQ(await(hopeless).code(), Code::kNoSpace);
  EXPECT_FALSE(waiting.done);
  EXPECT_EQ(store->shortfall(), 3 * kPage);
  release({&old, 1});
  EXPECT_EQ(store->shortfall(), 0);
  EXPECT_OK(await(waiting));
}

TEST_P(SpillSpace, FilesAreFoundAfterTheDirectoriesChange) {
  add_directory("second");
  ASSERT_OK(open());
  auto blocks = make_blocks(6, 10);
  for (Block& stream : blocks) {
    stream.location = begin_stream(stream.name);
    ASSERT_OK(write_frame(stream, 0));
  }
  add_directory("third");
  std::swap(setup.directories[0], setup.directories[2]);
  ASSERT_OK(open(blocks));
  EXPECT_OK(read(blocks));
  for (const Block& block : blocks) EXPECT_OK(verify(block));
  release(blocks);
  EXPECT_TRUE(all_is_given_back());
}

TEST_P(SpillSpace, AFileIsSyncedEachTimeAndItsDirectoriesOnce) {
  std::vector<std::filesystem::path> synced;
  int error = 0;
  setup.options.sync = [&](int fd) {
    synced.push_back(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd)));
    errno = error;
    return error == 0 ? 0 : -1;
  };
  ASSERT_OK(open());
  Block block = make_block("b", 100);
  ASSERT_OK(write(block));
  const std::array ids{block.location.file, block.location.file + 1000};
  const auto file = std::filesystem::canonical(file_of(block));
  EXPECT_EQ(store->make_durable(std::span(ids).last(1)).code(), Code::kIo);  // It is gone.
  ASSERT_OK(store->make_durable(ids));
  ASSERT_OK(store->make_durable(ids));
  EXPECT_THAT(synced, ::testing::ElementsAre(file, file.parent_path(),
                                             file.parent_path().parent_path(), file));
  error = EIO;
  EXPECT_EQ(store->make_durable(ids).code(), Code::kIo);
  store->poll();
  EXPECT_TRUE(store->is_lost(block.location.file));
}

TEST_P(SpillSpace, AdoptionKeepsTheLiveCopiesAndGivesBackTheRest) {
  auto blocks = make_blocks(200, 16 * kKiB);
  ASSERT_OK(write(blocks));
  Block abandoned = make_block("abandoned", kMiB);
  abandoned.location = begin_stream(abandoned.name);
  ASSERT_OK(write_frame(abandoned, 0));
  const std::filesystem::path beside = file_of(abandoned).parent_path();
  const std::vector foreign{beside / "notes", beside / "spill_02", beside.parent_path() / "owner"};
  for (const auto& path : foreign) std::ofstream{path}.flush();

  thin_out(blocks, 50);
  ASSERT_OK(open(blocks));
  run_until([&] { return store->stats().used_bytes <= 4 * 24 * kKiB; });
  EXPECT_TRUE(spillway::testing::eventually([&] { return allocated_bytes() <= 5 * 24 * kKiB; }));
  EXPECT_TRUE(file_of(abandoned).empty());
  for (const auto& path : foreign) EXPECT_TRUE(std::filesystem::exists(path)) << path;
  EXPECT_OK(read(blocks));

  release(blocks);
  run_until([&] { return store->stats().used_bytes == 0; });
  EXPECT_TRUE(file_of(blocks[0]).empty());
}

TEST_P(SpillSpace, TheIdOfALiveCopyIsNotReusedEvenIfItsFileIsGoneOrIdsWrap) {
  Block lost = make_block("b", 100);
  ASSERT_OK(write(lost));
  store.reset();
  std::filesystem::remove(file_of(lost));
  ASSERT_OK(open(std::vector{lost, Block{"last", Buffer(0), {UINT32_MAX, 0, 100}}}));
  Block fresh = make_block("b", 100);
  ASSERT_OK(write(fresh));
  EXPECT_EQ(fresh.location.file, lost.location.file + 1);
  EXPECT_EQ(read(lost).code(), Code::kCorrupt);
}

TEST_P(SpillSpace, ManyFilesNeedFewDescriptorsThoughClosingThemLags) {
  Block slow = make_block("slow", 100);
  ASSERT_OK(write(slow));
  store.reset();
  Child child([&] {
    const rlimit few{96, 96};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    ASSERT_OK(open(std::vector{slow}));

    // A lease holds up whoever opens the file, which is the thread that also closes the others.
    (void)std::signal(SIGIO, SIG_IGN);
    const os::Descriptor leased(::open(file_of(slow).c_str(), O_RDONLY));
    ASSERT_TRUE(testing::eventually([&] { return fcntl(leased.get(), F_SETLEASE, F_WRLCK) == 0; }));
    const Buffer into(100);
    const Request& held_up = start_read(slow.location, slow.name, 100, 0, into.bytes());
    const std::jthread releaser([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      fcntl(leased.get(), F_SETLEASE, F_UNLCK);
    });

    auto streams = make_blocks(300, 10);
    for (Block& stream : streams) {
      stream.location = begin_stream(stream.name);
      ASSERT_OK(write_frame(stream, 0));
    }
    EXPECT_OK(await(held_up));
    EXPECT_OK(read(streams));
    store.reset();
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(files().size(), 301);
}

}  // namespace
}  // namespace spillway::iouring
