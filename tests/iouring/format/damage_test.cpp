#include <fstream>

#include "tests/iouring/disk.hpp"

namespace spillway::iouring {
namespace {

SPILLWAY_TEST_ON_EACH_BACKEND(SpillDamage);

using testing::flip_byte;

void expect_corrupt(Disk& disk, const Block& block, const std::string& text) {
  for (const Status& status : {disk.read(block), disk.verify(block)}) {
    EXPECT_EQ(status.code(), Code::kCorrupt);
    EXPECT_THAT(status.message(), HasSubstr(text));
  }
}

TEST_P(SpillDamage, AFlippedByteSpoilsOnlyItsOwnRecord) {
  setup.options.compress = true;
  ASSERT_OK(open());
  std::vector blocks{make_block("raw", 500), make_text_block("lz4", 5000),
                     make_block("large", kMiB + 100), make_block("whole", 500)};
  ASSERT_OK(write(blocks));
  flip_byte(file_of(blocks[0]), blocks[0].location.offset + 100);
  flip_byte(file_of(blocks[1]), blocks[1].location.offset + 100);
  flip_byte(file_of(blocks[2]), blocks[2].location.offset + kMiB + 4096 + 100);
  for (int i = 0; i < 3; ++i) expect_corrupt(*this, blocks[i], "checksum");
  EXPECT_THAT(read(blocks[0]).message(), HasSubstr(file_of(blocks[0]).string()));
  EXPECT_OK(read(blocks[3]));
}

TEST_P(SpillDamage, ATruncatedFileLosesOnlyWhatIsCutOff) {
  auto blocks = make_blocks(3, 70'000);
  ASSERT_OK(write(blocks));
  std::filesystem::resize_file(file_of(blocks[1]), blocks[1].location.offset + 40'001);
  EXPECT_EQ(read(blocks).code(), Code::kCorrupt);
  EXPECT_OK(read(blocks[0]));
  expect_corrupt(*this, blocks[1], "cut short");
  expect_corrupt(*this, blocks[2], "file ends");
}

TEST_P(SpillDamage, ADeletedFileIsReportedAndTakesNoMoreWrites) {
  Block lost = make_block("lost", 100);
  ASSERT_OK(write(lost));
  std::filesystem::remove(file_of(lost));
  Block next = make_block("next", 100);
  ASSERT_OK(write(next));
  EXPECT_OK(verify(next));
  expect_corrupt(*this, lost, "is missing");

  release(std::vector{lost, next});
  run_until([&] { return store->stats().used_bytes == 0; });
  EXPECT_THAT(warnings, ::testing::IsEmpty());
}

TEST_P(SpillDamage, ADeletedStreamFailsItsFramesButNotItsDirectory) {
  Block stream = make_block("stream", 100);
  stream.location = begin_stream(stream.name);
  std::filesystem::remove(file_of(stream));
  EXPECT_THAT(write_frame(stream, 0).message(), HasSubstr("is missing"));
  EXPECT_EQ(store->stats().failed_directories, 0);
}

TEST_P(SpillDamage, AnotherBlocksRecordOrAWildLocationIsRefused) {
  auto blocks = make_blocks(2, 100);
  ASSERT_OK(write(blocks));
  expect_corrupt(*this, {blocks[0].name, blocks[0].content, blocks[1].location}, "another block");
  expect_corrupt(*this, {blocks[0].name, Buffer(101), blocks[0].location}, "100 bytes, not 101");
  const std::uint32_t file = blocks[0].location.file;
  for (const Location wild :
       {Location{file, UINT64_MAX, 200}, {file, 0, UINT64_MAX}, {file, 0, 1}}) {
    expect_corrupt(*this, {blocks[0].name, blocks[0].content, wild}, "cannot hold");
  }
  expect_corrupt(*this, {blocks[0].name, blocks[0].content, {}}, "is missing");
}

TEST_P(SpillDamage, SymbolicLinksAreNotFollowed) {
  Block block = make_block("b", 100);
  ASSERT_OK(write(block));
  store.reset();
  const std::filesystem::path file = file_of(block);
  const std::filesystem::path elsewhere = scratch.path() + "/elsewhere";
  for (const auto& replaced : {file, file.parent_path()}) {
    std::filesystem::rename(replaced, elsewhere);
    std::filesystem::create_symlink(elsewhere, replaced);
    ASSERT_OK(open({&block, 1}));
    expect_corrupt(*this, block, "is missing");
    store.reset();
    std::filesystem::remove(replaced);
    std::filesystem::rename(elsewhere, replaced);
  }
  EXPECT_OK(verify(block));
}

}  // namespace
}  // namespace spillway::iouring
