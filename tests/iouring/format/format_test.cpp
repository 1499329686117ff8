#include <cstring>

#include "iouring/files/directories.hpp"
#include "iouring/format/record.hpp"
#include "tests/iouring/disk.hpp"

namespace spillway::iouring {
namespace {

Block repeating(const std::string& name, std::string_view text, std::size_t size,
                Location location = {}) {
  Block block{name, Buffer(size), location};
  for (std::size_t i = 0; i < size; ++i) {
    block.content.bytes()[i] = static_cast<std::byte>(text[i % text.size()]);
  }
  return block;
}

// Never change these files or numbers: they are what version 1 means.
TEST(SpillFormat, TheVersionOneFixtureIsRead) {
  const std::vector blocks{
      repeating("raw", "0123456789", 10, {1, 0, 45}),
      repeating("lz4", "spillway ", 9000, {1, 45, 89}),
      repeating("empty", "", 0, {1, 134, 37}),
      repeating("two frames", "spillway ", kMiB + 5, {2, 4054, 0}),
  };
  Disk disk;
  std::filesystem::copy(SPILLWAY_SPILL_FIXTURE, disk.setup.directories[0],
                        std::filesystem::copy_options::recursive);
  for (const Block& block : blocks) EXPECT_OK(disk.verify(block));
  ASSERT_OK(disk.open(blocks));
  EXPECT_OK(disk.read(blocks));
}

Bytes encoded(const Block& block, std::uint64_t frame) {
  RecordCodec codec;
  const auto record = codec.encode(block.name, frame, block.content.bytes(), true);
  Bytes bytes(record.header.begin(), record.header.end());
  bytes.insert(bytes.end(), record.payload.begin(), record.payload.end());
  return bytes;
}

Status decoded(std::span<const std::byte> record, const Block& block, std::uint64_t frame) {
  static RecordCodec codec;
  const auto header = record.first(std::min(record.size(), header_size(block.name)));
  const auto payload = record.subspan(header.size());
  Bytes content(block.content.bytes().size());
  std::copy(payload.begin(), payload.end(), content.begin());
  return codec.decode({.name = block.name, .frame = frame}, header, content, payload.size());
}

TEST(SpillFormat, EveryFlippedBitAndEveryTruncationIsCaught) {
  for (const Block& block :
       {make_block("raw", 40), make_block("empty", 0), repeating("lz4", "ab", 400)}) {
    Bytes record = encoded(block, 3);
    ASSERT_OK(decoded(record, block, 3));
    EXPECT_EQ(decoded(record, block, 2).code(), Code::kCorrupt);
    for (std::size_t at = 0; at < record.size(); ++at) {
      EXPECT_EQ(decoded(std::span(record).first(at), block, 3).code(), Code::kCorrupt) << at;
      for (int bit = 0; bit < 8; ++bit) {
        record[at] ^= std::byte{1} << bit;
        EXPECT_EQ(decoded(record, block, 3).code(), Code::kCorrupt) << at;
        record[at] ^= std::byte{1} << bit;
      }
    }
  }
}

TEST(SpillFormat, AnotherVersionIsRefusedByNumber) {
  Bytes record = encoded(make_block("b", 1), 0);
  record[4] = std::byte{3};
  EXPECT_THAT(parse_header(record).message(), HasSubstr("format version 3"));
}

TEST(SpillFormat, FileNamesAreHashedAsInSpark) {
  const auto place = [](std::string_view name, std::size_t directories) {
    const HashedPlace hashed = hash_file_name(name, directories, 64);
    return std::to_string(hashed.directory) + "/" + hashed.sub_directory;
  };
  EXPECT_EQ(place("rdd_42_7", 1), "0/1d");
  EXPECT_EQ(place("rdd_42_7", 2), "1/0e");
  EXPECT_EQ(place("spill_1", 3), "2/20");             // Its hash is -2004500258.
  EXPECT_EQ(place("polygenelubricants", 3), "0/00");  // Its hash is -2^31.
}

}  // namespace
}  // namespace spillway::iouring
