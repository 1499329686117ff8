#include "iouring/catalog/catalog.hpp"

#include <fcntl.h>

#include <map>
#include <random>

#include "tests/persist/fixture.hpp"

namespace spillway::testing {
namespace {

using iouring::Listing;

class CatalogFiles : public ::testing::Test {
 protected:
  using Files = std::map<std::uint32_t, std::uint32_t>;  // Of each shelf's one block.

  CatalogFiles() { EXPECT_OK(catalog_.resume(**catalog_.read(), manifest_)); }

  static Listing listing(std::uint32_t file) {
    return {"name", "group", Level::kDiskOnly, UINT64_MAX, kGiB, UINT32_MAX, 1, {file, 2, 3}};
  }
  // File 0 empties the shelf.
  void append(const Files& changes) {
    std::string records;
    for (const auto& [shelf, file] : changes) {
      iouring::append_record(shelf, std::vector(file == 0 ? 0 : 1, listing(file)), records);
      expected_[shelf] = file;
      if (file == 0) expected_.erase(shelf);
    }
    ASSERT_OK(catalog_.append(records));
  }
  static Files files_in(const iouring::Replay& replay) {
    Files files;
    for (const iouring::ShelfRecord& record : replay.shelves) {
      std::vector<Listing> listings;
      iouring::append_listings(record, listings);
      EXPECT_THAT(listings, ::testing::ElementsAre(listing(listings.at(0).copy.file)));
      files[record.shelf] = listings[0].copy.file;
    }
    return files;
  }

  const ScratchDirectory scratch_;
  const os::Descriptor directory_{::open(scratch_.path().c_str(), O_RDONLY | O_DIRECTORY)};
  const iouring::Manifest manifest_{"user/store", "id", 64, {"/a b", "/c\nd"}};
  iouring::Catalog catalog_{directory_.get(), scratch_.path(), [](int) { return 0; }};
  Files expected_;
};

TEST_F(CatalogFiles, SayTheLastOfEachShelfAndStayShort) {
  std::mt19937 random(iouring::kShelfCount);
  for (int commit = 0; commit < 60; ++commit) {
    Files changes;
    for (auto left = random() % 300; left > 0; --left)
      changes[iouring::kShelfCount - 1 - random() % 1000] = random() % 4;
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

TEST_F(CatalogFiles, AChunkLostInBothCostsOnlyItsOwnShelves) {
  for (std::uint32_t shelf = 0; shelf < 3; ++shelf) append({{shelf, 1}});
  std::array<std::string, 2> copies = catalog_.read().value()->copies;
  for (std::string& copy : copies) copy[copy.size() - 2 * 4096 + 35] ^= 1;
  const iouring::Replay replay = iouring::replay(copies).value();
  EXPECT_EQ(files_in(replay), (Files{{0, 1}, {2, 1}}));
  EXPECT_EQ(replay.chunks_in_neither, 1);
}

}  // namespace
}  // namespace spillway::testing
