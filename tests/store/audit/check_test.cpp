#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/transactions/life.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

// A store with some of everything, and no coordinator that could trip over the damage.
class DamagedMetadata : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK((Series{"rdd_1_", 6, 100 * kKiB}.put(client_)));
    ASSERT_OK((Series{std::string(100, 'n'), 4, 1000}.put(client_, kInMemory)));
    ASSERT_OK(put_block(client_, "spilled", 1000, kOnDisk));
    ASSERT_OK(put_block(client_, "expiring", 0, {.ttl = std::chrono::hours(24)}));
    ASSERT_OK(client_.remove("rdd_1_2"));
    page_ = task_.allocate(kKiB).value();
    store_.kill_coordinator();
    ASSERT_TRUE(store_.check());
  }

  // Changes one field for as long as it takes the command to look.
  template <typename Field, typename Value>
  void expect_found(Field& field, Value wrong, const std::string& finding) const {
    const auto right = exchange(field, wrong);
    const CommandResult checked = run_spillway({"check", "--store", store_.name()});
    exchange(field, right);
    EXPECT_EQ(checked.status, 7) << checked;
    EXPECT_TRUE(says(checked.out, {finding, "damaged"}));
  }

  alloc::Id id_of(const char* name) const {
    return store::find_visible(*metadata_, store::Name(name)).id;
  }

  static StoreConfig small_directory() {
    StoreConfig config = plain_pool(4 * kMiB);
    config.max_blocks = 64;
    return config;
  }

  TestStore store_{small_directory()};
  const Client client_ = store_.attach();
  Task task_ = client_.start_task().value();
  Page page_;
  const Writer unsealed_ = client_.create("unsealed", 1000).value();
  const std::shared_ptr<segment::Segment> metadata_ = map_segment(store_.name());

 private:
  template <typename T>
  static T exchange(alloc::Logged<T>& field, std::type_identity_t<T> value) {
    const T old = field;
    Tamper::set(field, value);
    return old;
  }
  template <typename T>
  static T exchange(std::atomic<T>& field, std::type_identity_t<T> value) {
    return field.exchange(value);
  }
};

TEST_F(DamagedMetadata, CheckFindsAWrongLedger) {
  alloc::Ledger& ledger = metadata_->pool(Pool::kOnHeap).ledger;
  expect_found(ledger.storage, ledger.storage + 64, "on-heap storage bytes");
  expect_found(ledger.execution, 0, "on-heap execution bytes");
  expect_found(ledger.active_tasks, 2, "active tasks");
  expect_found(metadata_->pool(Pool::kOffHeap).ledger.storage, 64, "off-heap storage bytes");
}

TEST_F(DamagedMetadata, CheckFindsAWrongDirectory) {
  const alloc::Id id = id_of("rdd_1_0");
  segment::BlockKey& key = metadata_->keys[id];
  segment::BlockEntry& entry = metadata_->entries[id];
  expect_found(store::bucket_of(*metadata_, key.hash), 0, "names in the directory");
  expect_found(key.next, id, "chain");
  expect_found(key.name[0], 42, "does not match its hash");
  expect_found(key.extent.measure, alloc::Extent::of_size(100 * kKiB - 64), "not charged its size");
  expect_found(entry.condition, segment::Condition{segment::Phase::kSealed}, "out of range");
  expect_found(metadata_->eviction_flags[id], 1'000'000 << 8U, "out of range");
  expect_found(metadata_->eviction_flags[id], metadata_->eviction_flags[id] ^ 1U, "LRU order");
  expect_found(metadata_->groups[store::group_of(*metadata_, id)].stripes[0], 0, "overlooked");
  expect_found(metadata_->groups[store::group_of(*metadata_, id)].sealed_blocks, 1,
               "totals of group");
  expect_found(metadata_->control.blocks.high_water, 1'000'000, "impossible counts");
  expect_found(metadata_->entries[id_of("spilled")].disk_offset, 12'345, "'spilled'");
}

TEST_F(DamagedMetadata, CheckFindsAWrongExpiry) {
  ASSERT_OK(metadata_->catch_up());
  expect_found(metadata_->expiries[id_of("expiring")], 0, "readers see a state");
  expect_found(metadata_->expiries[id_of("expiring")], 1, "would be overlooked");
  expect_found(metadata_->expiries[metadata_->slots[segment::kFirstWorkerSlot].drafts.first], 1,
               "is no block");
}

TEST_F(DamagedMetadata, CheckFindsAWrongAllocator) {
  const alloc::Id id = id_of("rdd_1_0");
  alloc::Extent& extent = metadata_->extents[id].extent;
  alloc::ListLinks& by_address = metadata_->extents[id].links.by_address;
  expect_found(metadata_->keys[id].extent.start, extent.end(), "is not where its extent is");
  expect_found(metadata_->entries[id].extent_link, 1, "extent of another");
  expect_found(extent.measure, alloc::Extent::of_size(104 * kKiB), "does not follow its neighbour");
  expect_found(by_address.next, id, "neighbour");
  expect_found(by_address.next, 1'000'000, "neighbour");
  expect_found(metadata_->extents[id_of("rdd_1_1")].extent.start, extent.start.get(), "neighbour");
  expect_found(metadata_->extents[id_of("rdd_1_3")].links.in_bin.previous, id, "wrong bin");
  expect_found(metadata_->pool(Pool::kOnHeap).arena.occupied[0], 2, "wrong mark");
}

TEST_F(DamagedMetadata, NoWrongWordInAnyTableMakesCheckCrashOrHang) {
  std::vector<std::span<std::byte>> tables;
  const auto add = [&](auto* first, std::size_t count) {
    tables.push_back(std::as_writable_bytes(std::span(first, count)));
  };
  segment::Control& control = metadata_->control;
  const auto add_rows = [&](alloc::Id first, alloc::Id last) {
    add(metadata_->keys + first, last - first + 1);
    add(metadata_->entries + first, last - first + 1);
    add(metadata_->extents + first, last - first + 1);
    add(metadata_->eviction_flags + first, last - first + 1);
  };
  // The other balloons' and frames' rows are as these.
  add_rows(1, segment::kFirstBalloonRow);
  add_rows(segment::kFirstFrameRow, segment::kFirstFrameRow);
  add_rows(segment::kFirstBlockRow, control.blocks.high_water);
  add(metadata_->groups + 1, control.groups.high_water);
  add(metadata_->tasks + 1, 1);
  add(metadata_->slots + segment::kFirstWorkerSlot, 1);
  add(metadata_->buckets, store::bucket_shape(*metadata_).count());
  for (alloc::IdAllocator* ids : {&control.blocks, &control.groups, &control.tasks}) add(ids, 1);
  add(&control.name_tails, 1);
  for (alloc::List* list :
       {&control.watched, &control.write_queue, &control.discard_queue, &control.staging.deferred,
        &control.staging.failed, &control.staging.frames}) {
    add(list, 1);
  }
  add(&control.move, 1);
  add(&control.slot_limit, 1);
  add(&control.bucket_shape, 1);
  add(control.rows.data(), control.rows.size());
  add(&control.pools[0].cached, 1);

  int words = 0;
  int found = 0;
  for (const std::span<std::byte> table : tables) {
    for (std::size_t at = 0; at < table.size(); at += 4, ++words) {
      for (const std::uint32_t mask : {0x1U, 0xfffffff0U}) {
        *reinterpret_cast<std::uint32_t*>(&table[at]) ^= mask;
        found += coordinator::check_store(store_.name())->problems.empty() ? 0 : 1;
        *reinterpret_cast<std::uint32_t*>(&table[at]) ^= mask;
      }
    }
  }
  EXPECT_GT(found, words / 2);  // Others are padding, or mean nothing in their record's state.
}

TEST_F(DamagedMetadata, ServeRefusesToAdoptThem) {
  alloc::Logged<std::uint64_t>& storage = metadata_->pool(Pool::kOnHeap).ledger.storage;
  Tamper::set(storage, storage + 64);
  Child successor([&] {
    EXPECT_TRUE(fails_with(coordinator::Coordinator::start(store_.config()), Code::kCorrupt,
                           {"storage bytes", "spillway stop"}));
  });
  EXPECT_EQ(successor.wait(), 0);
  Tamper::set(storage, storage - 64);
  EXPECT_TRUE(reads_back(client_, "rdd_1_0", 100 * kKiB));
}

}  // namespace
}  // namespace spillway::testing
