#include "shm/coordinator/persist/catalog/catalog.hpp"

#include <fcntl.h>

#include <map>
#include <random>

#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

using iouring::CatalogEntry;

class CatalogFiles : public ::testing::Test {
 protected:
  using Files = std::map<std::uint32_t, std::uint32_t>;  // Of each shard's one block.

  CatalogFiles() { EXPECT_OK(catalog_.resume(**catalog_.read(), manifest_)); }

  static CatalogEntry catalog_entry(std::uint32_t file) {
    return {"name", "group", Level::kDiskOnly, UINT64_MAX, kGiB, UINT32_MAX, 1, {file, 2, 3}};
  }
  // File 0 empties the shard.
  void append(const Files& changes) {
    std::string records;
    for (const auto& [shard, file] : changes) {
      iouring::append_record(shard, std::vector(file == 0 ? 0 : 1, catalog_entry(file)), records);
      expected_[shard] = file;
      if (file == 0) expected_.erase(shard);
    }
    ASSERT_OK(catalog_.append(records));
  }
  static Files files_in(const iouring::Replay& replay) {
    Files files;
    for (const iouring::ShardRecord& record : replay.shards) {
      std::vector<CatalogEntry> catalog_entries;
      iouring::append_entries(record, catalog_entries);
      EXPECT_THAT(catalog_entries,
                  ::testing::ElementsAre(catalog_entry(catalog_entries.at(0).copy.file)));
      files[record.shard] = catalog_entries[0].copy.file;
    }
    return files;
  }

  const ScratchDirectory scratch_;
  const os::Descriptor directory_{::open(scratch_.path().c_str(), O_RDONLY | O_DIRECTORY)};
  const iouring::Manifest manifest_{"user/store", "id", 64, {"/a b", "/c\nd"}};
  iouring::Catalog catalog_{directory_.get(), scratch_.path(), [](int) { return 0; }};
  Files expected_;
};

TEST_F(CatalogFiles, SayTheLastOfEachShardAndStayShort) {
  std::mt19937 random(iouring::kShardCount);
  for (int commit = 0; commit < 60; ++commit) {
    Files changes;
    for (auto left = random() % 300; left > 0; --left)
      changes[iouring::kShardCount - 1 - random() % 1000] = random() % 4;
    append(changes);
    const auto before = catalog_.read().value();
    ASSERT_OK(catalog_.compact_if_wasteful(expected_.size()));
    const auto after = catalog_.read().value();
    ASSERT_LT(after->copies[0].size(), 200 * kKiB);
    ASSERT_TRUE(after->replay.flawless());
    ASSERT_EQ(after->replay.manifest, manifest_);
    ASSERT_EQ(files_in(after->replay), expected_);
    // As a crash between the two renames leaves them.
    ASSERT_EQ(files_in(*iouring::replay({after->copies[0], before->copies[1]})), expected_);
  }
}

TEST_F(CatalogFiles, AMendedCopyOutweighsOneThatHadLostARemoval) {
  append({{1, 1}});
  append({{1, 0}});
  fs::resize_file(scratch_.path() + "/catalog.1",
                  fs::file_size(scratch_.path() + "/catalog.1") - 4096);
  const auto damaged = catalog_.read().value();
  ASSERT_OK(catalog_.resume(*damaged, manifest_));
  EXPECT_EQ(files_in(*iouring::replay({catalog_.read().value()->copies[0], damaged->copies[1]})),
            Files());
}

TEST_F(CatalogFiles, ASectionLostInBothCostsOnlyItsOwnShards) {
  for (std::uint32_t shard = 0; shard < 3; ++shard) append({{shard, 1}});
  std::array<std::string, 2> copies = catalog_.read().value()->copies;
  for (std::string& copy : copies) copy[copy.size() - 2 * 4096 + 35] ^= 1;
  const iouring::Replay replay = iouring::replay(copies).value();
  EXPECT_EQ(files_in(replay), (Files{{0, 1}, {2, 1}}));
  EXPECT_EQ(replay.sections_in_neither, 1);
}

TEST_F(CatalogFiles, WhateverCanBeWrittenCanBeRead) {
  std::mt19937_64 random(CatalogEntry::kLargestSize);
  const auto extreme = [&](std::uint64_t least, std::uint64_t most) {
    const std::uint64_t power = std::uint64_t{1} << random() % 64;
    const std::array choices{least, least + 1, most - 1, most, power - 1, power, random()};
    return std::clamp(choices[random() % choices.size()], least, most);
  };
  std::string texts(2 * kMaxNameLength, '\0');
  std::ranges::generate(texts, [&] { return static_cast<char>(extreme(0, 255)); });
  const auto text = [&](std::uint64_t shortest) {
    return std::string_view(texts).substr(random() % kMaxNameLength,
                                          extreme(shortest, kMaxNameLength));
  };
  const auto any_entry = [&] {
    Level level = Level::kNone;
    while (!traits(level).disk) level = static_cast<Level>(random() % detail::kLevels.size());
    return CatalogEntry{text(1),
                        text(0),
                        level,
                        extreme(0, UINT64_MAX),
                        extreme(0, CatalogEntry::kLargestSize),
                        static_cast<std::uint32_t>(extreme(0, UINT32_MAX)),
                        extreme(0, UINT64_MAX),
                        {static_cast<std::uint32_t>(extreme(1, UINT32_MAX)), extreme(0, UINT32_MAX),
                         extreme(0, UINT32_MAX)}};
  };
  std::map<std::uint32_t, std::vector<CatalogEntry>> written;
  for (int commit = 0; commit < 20; ++commit) {
    std::string records;
    for (int record = 0; record < 30; ++record) {
      const auto shard = static_cast<std::uint32_t>(extreme(0, iouring::kShardCount - 1));
      std::vector<CatalogEntry>& catalog_entries = written[shard];
      catalog_entries.resize(extreme(0, 130));
      std::ranges::generate(catalog_entries, any_entry);
      iouring::append_record(shard, catalog_entries, records);
      for (CatalogEntry& one : catalog_entries)
        one.expires_at = std::min(one.expires_at, iouring::kLastExpiry);
      if (catalog_entries.empty()) written.erase(shard);
    }
    ASSERT_OK(catalog_.append(records));
    ASSERT_OK(catalog_.compact_if_wasteful(written.size()));
    const auto contents = catalog_.read().value();
    std::map<std::uint32_t, std::vector<CatalogEntry>> read;
    for (const iouring::ShardRecord& record : contents->replay.shards)
      iouring::append_entries(record, read[record.shard]);
    ASSERT_TRUE(read == written) << commit;
  }
}

TEST_F(CatalogFiles, ACommitWithARecordThatCouldNotBeReadFails) {
  std::string records;
  iouring::append_record(1, {catalog_entry(0)}, records);
  iouring::append_record(2, {catalog_entry(1)}, records);
  EXPECT_FALSE(catalog_.append(records).ok());
}

// As on a full volume, where a rewrite takes the pages of the copy that it outdates.
TEST_F(CatalogFiles, ARewriteInPlaceThatIsCutShortBringsNothingBack) {
  constexpr std::size_t kPage = 4096;
  Files kept;
  for (std::uint32_t shard = 100; shard < 1500; ++shard) kept[shard] = 1;
  append(kept);
  for (std::uint32_t commit = 0; commit < 60; ++commit) append({{commit / 2, 1 - commit % 2}});
  const std::string before = catalog_.read().value()->copies[0];
  ASSERT_OK(catalog_.compact_if_wasteful(kept.size()));
  std::string after = catalog_.read().value()->copies[0];
  ASSERT_LT(after.size(), before.size());
  after.resize(before.size());
  std::mt19937 random(kPage);
  for (int cut = 0; cut < 50; ++cut) {
    std::string torn = before;
    for (std::size_t at = 0; at < torn.size(); at += kPage) {
      if (random() % 2 == 0) torn.replace(at, kPage, after, at, kPage);
    }
    for (const std::string& whole : {before, after}) {
      const std::array copies{whole, torn};
      const iouring::Replay replay = iouring::replay(copies).value();
      ASSERT_EQ(files_in(replay), kept);
      ASSERT_EQ(replay.weaker_copy, 1);
    }
  }
}

}  // namespace
}  // namespace spillway::testing
