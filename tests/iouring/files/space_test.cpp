#include <fcntl.h>
#include <sys/resource.h>

#include <fstream>
#include <map>

#include "iouring/files/spill_files.hpp"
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

TEST_P(SpillSpace, APackKeepsItsSpaceUntilItsLastCopyHasMoved) {
  auto blocks = make_blocks(500, 16 * kKiB);
  ASSERT_OK(write(blocks));
  const std::uint64_t before = store->stats().used_bytes;
  release(thin_out(blocks, 100));
  EXPECT_EQ(store->stats().used_bytes, before);
  ASSERT_TRUE(store->has_thin_packs());

  const Round round = store->begin_round({});
  EXPECT_THAT(round.packs, ::testing::ElementsAre(blocks[0].location.file));
  for (Block& block : blocks) ASSERT_OK(move(block));
  store->end_round();
  run_until([&] { return store->stats().used_bytes <= 5 * 20 * kKiB; });
  EXPECT_LE(allocated_bytes(), 6 * 20 * kKiB);
  EXPECT_OK(read(blocks));
  release(blocks);
  EXPECT_TRUE(all_is_given_back());
}

TEST_P(SpillSpace, LargeBlocksGiveTheirSpaceBackWithoutRepacking) {
  auto blocks = make_blocks(8, 600 * kKiB);
  ASSERT_OK(write(blocks));
  release(thin_out(blocks, 2));
  run_until([&] { return store->stats().used_bytes == 4 * (600 * kKiB + kPage); });
  EXPECT_EQ(files().size(), 4);
  EXPECT_EQ(store->stats().dead_bytes, 0);
  EXPECT_OK(read(blocks));
}

TEST_P(SpillSpace, ACacheLeavesPacksThatAreUnderHalfDeadUntilAQuarterOfAllIsDead) {
  refuses = false;
  setup.options.limit = 16 * kMiB;
  ASSERT_OK(open());
  auto blocks = make_blocks(900, 16 * kKiB);
  ASSERT_OK(write(blocks));
  std::map<std::uint32_t, std::vector<Block>> packs;
  for (const Block& block : blocks) packs[block.location.file].push_back(block);
  const auto release_fifth = [&](std::vector<Block>& pack, std::size_t fifth) {
    const std::size_t count = pack.size() / 5;
    release(std::span(pack).subspan(fifth * count, count));
  };
  const auto packs_taken = [&](bool can_evict) {
    run_until([&] { return store->shortfall() != 0; });
    const Round round = store->begin_round({.at_rest = true, .can_evict = can_evict});
    store->end_round();
    store->reconsider_packs();
    return round.packs.size();
  };
  const Block large = make_block("large", 2 * kMiB);
  start_write(large.name, large.content.bytes());

  for (const std::size_t fifth : {0, 1}) release_fifth(packs.begin()->second, fifth);
  EXPECT_EQ(packs_taken(true), 0);
  EXPECT_EQ(packs_taken(false), 1);
  for (auto pack = std::next(packs.begin()); pack != packs.end(); ++pack) {
    for (const std::size_t fifth : {0, 1}) release_fifth(pack->second, fifth);
  }
  EXPECT_GE(packs_taken(true), 1);
  store.reset();  // Before the block that still waits.
}

TEST(SpillFiles, ARoundNeedsRoomForPaddingToo) {
  SpillFiles files;
  const Location kept{1, kPage - 35, 400'035};
  const Location released{1, 512 * kKiB, 400'035};
  files.add_copy(kept);
  files.add_copy(released);
  files.release(released);
  EXPECT_TRUE(files.begin_round({}, kPage, {.usual = round_up(kept.length, kPage)}).packs.empty());
  EXPECT_EQ(files.begin_round({}, kPage, {.usual = 512 * kKiB}).packs.size(), 1);
  EXPECT_GE(files.bytes_being_repacked(), round_up(kept.offset + kept.length, kPage));
}

TEST_P(SpillSpace, ACopyThatMovesKeepsItsSizeWhateverTheSettingAndIsNotMovedAgain) {
  setup.options.compress = true;
  ASSERT_OK(open());
  std::vector<Block> blocks(100, Block{"zeros", Buffer(64 * kKiB)});
  ASSERT_OK(write(blocks));
  const std::uint64_t before = store->stats().copy_bytes;
  setup.options.compress = false;
  ASSERT_OK(open(blocks));
  for (Block& block : blocks) ASSERT_OK(move(block));
  EXPECT_EQ(store->stats().copy_bytes, before);
  EXPECT_FALSE(store->has_thin_packs());  // Though each has a page to itself.
  EXPECT_OK(read(blocks));
}

// Earlier releases packed them, and a backup does.
TEST_P(SpillSpace, ALargeCompressedFrameThatMovesTakesNoFileOfItsOwn) {
  setup.options.compress = true;
  ASSERT_OK(open());
  Block block{"zeros", Buffer(kMiB)};
  ASSERT_OK(write(block));
  block.location.length = 8 * kKiB;
  ASSERT_OK(open({&block, 1}));
  ASSERT_OK(move(block));
  EXPECT_FALSE(has_own_file(block.location));
  EXPECT_OK(read(block));
}

TEST_P(SpillSpace, TheReserveIsWithinTheLimitAndGoesWithTheLastPack) {
  setup.options.limit = 16 * kMiB;
  ASSERT_OK(open());
  auto blocks = make_blocks(1100, 16 * kKiB);
  EXPECT_THAT(write(blocks).message(), HasSubstr("is kept for repacking"));
  const auto reserve = [&] { return testing::allocated_bytes(setup.directories[0] + "/reserve"); };
  EXPECT_TRUE(comes_about([&] { return reserve() >= 192 * kKiB; }));
  EXPECT_LE(allocated_bytes() + reserve(), 16 * kMiB);
  EXPECT_GE(allocated_bytes(), 15 * kMiB + kMiB / 2);
  release(blocks);
  EXPECT_TRUE(comes_about([&] { return reserve() == 0; }));
}

TEST_P(SpillSpace, AReleaseWaitsForTheFramesOfItsStream) {
  Block stream = make_block("stream", 100);
  stream.location = begin_stream(stream.name);
  faults->stall_writes = true;
  const WriteRequest& frame = start_write(stream.name, stream.content.bytes(), stream.location, 0);
  release({&stream, 1});
  ASSERT_TRUE(comes_about([&] { return faults->held == 1; }));
  EXPECT_FALSE(store->stats().reclaiming);
  faults->stall_writes = false;
  EXPECT_OK(await(frame));
  EXPECT_TRUE(all_is_given_back());
}

TEST_P(SpillSpace, AReadersDescriptorKeepsNoSpace) {
  Block block = make_block("b", kMiB);
  ASSERT_OK(write(block));
  const os::Descriptor kept(::open(file_of(block).c_str(), O_RDONLY));
  release({&block, 1});
  ASSERT_TRUE(all_is_given_back());
  EXPECT_EQ(lseek(kept.get(), 0, SEEK_END), 0);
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
  const WriteRequest& hopeless = start_write(huge.name, huge.content.bytes());
  const WriteRequest& waiting = start_write(next.name, next.content.bytes());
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

TEST_P(SpillSpace, AdoptionKeepsTheFilesWithLiveCopiesAndRemovesTheRest) {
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
  run_until([&] { return !store->stats().reclaiming; });
  EXPECT_TRUE(store->has_thin_packs());
  EXPECT_TRUE(file_of(abandoned).empty());
  for (const auto& path : foreign) EXPECT_TRUE(std::filesystem::exists(path)) << path;
  EXPECT_OK(read(blocks));

  release(blocks);
  run_until([&] { return store->stats().used_bytes == 0; });
  EXPECT_TRUE(file_of(blocks[0]).empty());
}

TEST_P(SpillSpace, TheHolesThatAnEarlierReleasePunchedAreNotCharged) {
  auto blocks = make_blocks(200, 16 * kKiB);
  ASSERT_OK(write(blocks));
  store.reset();
  const std::vector kept{blocks.front(), blocks.back()};
  const os::Descriptor pack(::open(file_of(kept[0]).c_str(), O_WRONLY));
  const std::uint64_t begin = round_up(kept[0].location.length, kPage);
  const std::uint64_t end = round_down(kept[1].location.offset, kPage);
  ASSERT_EQ(fallocate(pack.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      static_cast<off_t>(begin), static_cast<off_t>(end - begin)),
            0);
  ASSERT_OK(open(kept));
  EXPECT_EQ(store->stats().used_bytes, allocated_bytes());
  EXPECT_FALSE(store->has_thin_packs());
  EXPECT_OK(read(kept));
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

TEST_P(SpillSpace, ManyFilesNeedFewDescriptors) {
  store.reset();
  Child child([&] {
    const rlimit few{48, 48};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    ASSERT_OK(open());
    auto streams = make_blocks(300, 10);
    for (Block& stream : streams) stream.location = begin_stream(stream.name);
    for (const Block& stream : streams)
      start_write(stream.name, stream.content.bytes(), stream.location, 0);
    for (const WriteRequest& request : write_requests) ASSERT_OK(await(request));
    EXPECT_OK(read(streams));
    store.reset();
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(files().size(), 300);
}

}  // namespace
}  // namespace spillway::iouring
