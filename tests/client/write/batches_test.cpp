#include <fcntl.h>
#include <unistd.h>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

// Blocks named by a prefix and a number, whose bytes follow from the number.
class Rows {
 public:
  Rows(const std::string& prefix, std::size_t count,
       const std::function<std::size_t(std::size_t)>& size) {
    for (std::size_t i = 0; i < count; ++i) {
      names.push_back(prefix + std::to_string(i));
      values_.push_back(pattern(size(i), i));
    }
    for (std::size_t i = 0; i < count; ++i) items.push_back({names[i], values_[i]});
  }
  Rows(const std::string& prefix, std::size_t count, std::size_t size)
      : Rows(prefix, count, [size](std::size_t) { return size; }) {}

  void expect_whole(const std::vector<Result<View>>& views) const {
    ASSERT_EQ(views.size(), names.size());
    for (std::size_t i = 0; i < views.size(); ++i) {
      ASSERT_OK(views[i]);
      ASSERT_TRUE(std::ranges::equal(views[i]->bytes(), values_[i])) << names[i];
    }
  }

  std::vector<std::string> names;
  std::vector<NamedBytes> items;

 private:
  std::vector<std::vector<std::byte>> values_;
};

template <typename Outcome>
std::vector<Code> codes_of(const std::vector<Outcome>& outcomes) {
  std::vector<Code> codes;
  codes.reserve(outcomes.size());
  for (const Outcome& outcome : outcomes) codes.push_back(outcome.code());
  return codes;
}

bool all_ok(const std::vector<Status>& results) {
  return std::ranges::all_of(results, &Status::ok);
}

TEST(Batches, OfEverySizeAndNameLengthComeBackWholeAndGo) {
  const TestStore store(32 * kMiB);
  const Client client = store.attach();
  const Rows rows(std::string(30, 'n'), 900,
                  [](std::size_t i) { return i % 97 == 0 ? i * 300 : i % 5 * 333; });
  ASSERT_TRUE(all_ok(client.put_many(rows.items, {.group = "rows", .type = 5})));
  rows.expect_whole(client.get_many(rows.names));
  EXPECT_EQ(client.info(rows.names[7])->type, 5U);
  EXPECT_EQ(client.list("rows")->size(), 900U);
  ASSERT_TRUE(store.check());

  ASSERT_TRUE(all_ok(client.remove_many(rows.names)));
  EXPECT_EQ(store.report().on_heap.storage_used, 0U);
  EXPECT_TRUE(client.put_many({}).empty() && client.get_many({}).empty());
}

TEST(Batches, HaveAResultForEachName) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("sealed", "old"));
  const Writer writer = client.create("open", 1).value();
  const std::vector<std::byte> bytes = pattern(100, 1);
  const std::vector<std::byte> huge = pattern(2 * kMiB, 1);
  const std::vector<NamedBytes> items{{"a", bytes}, {"sealed", bytes}, {"b", bytes},
                                      {"a", {}},    {"open", bytes},   {"c", bytes},
                                      {"", bytes},  {"huge", huge}};
  using enum Code;
  EXPECT_EQ(codes_of(client.put_many(items, {.level = Level::kMemoryOnly})),
            (std::vector{kOk, kAlreadyExists, kOk, kAlreadyExists, kAlreadyExists, kOk,
                         kInvalidArgument, kNoMemory}));
  EXPECT_TRUE(is_pattern(client.get("b")->bytes(), 1));
  EXPECT_EQ(client.get("sealed")->text(), "old");

  const std::vector<std::string> names{"a", "open", "", "a"};
  EXPECT_EQ(codes_of(client.get_many(names)), (std::vector{kOk, kNotFound, kInvalidArgument, kOk}));
  EXPECT_EQ(codes_of(client.get_many(names, {.wait = Timeout(5)}))[1], kTimedOut);
  EXPECT_EQ(codes_of(client.remove_many(names)),
            (std::vector{kOk, kNotFound, kInvalidArgument, kNotFound}));
}

TEST(Batches, ThatReplaceLeaveTheLastOfEachName) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("a", "old"));
  const View old = client.get("a").value();
  const std::vector<std::byte> first = pattern(100, 1);
  const std::vector<std::byte> second = pattern(200, 2);
  ASSERT_TRUE(all_ok(
      client.put_many(std::vector<NamedBytes>{{"a", first}, {"a", second}}, {.replace = true})));
  EXPECT_TRUE(std::ranges::equal(client.get("a")->bytes(), second));
  EXPECT_EQ(old.text(), "old");
}

TEST(Batches, InAFullPoolEvictWhatSinglePutsWould) {
  std::array<std::vector<std::string>, 2> evicted;
  for (const bool batched : {false, true}) {
    const TestStore store(4 * kMiB);
    const Client client = store.attach({.on_eviction = [&](const Eviction& eviction) {
      evicted[batched].push_back(eviction.name);
    }});
    for (int round = 0; round < 60; ++round) {
      const Rows rows(std::to_string(round) + "/", 100, 1000);
      if (batched) {
        ASSERT_TRUE(all_ok(client.put_many(rows.items, {.level = Level::kMemoryOnly})));
      }
      for (const NamedBytes& item : batched ? std::span<const NamedBytes>() : rows.items)
        ASSERT_OK(client.put(item.name, item.bytes, {.level = Level::kMemoryOnly}));
      (void)client.get("0/" + std::to_string(round));
    }
  }
  EXPECT_GT(evicted[0].size(), 1000U);
  EXPECT_EQ(evicted[0], evicted[1]);
}

TEST(Batches, BringSpilledBlocksBackOrCopyThemIfThereIsNoRoom) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const Rows spilled("spilled", 200, 1000);
  ASSERT_TRUE(all_ok(client.put_many(spilled.items)));
  ASSERT_OK(client.create("usurper", kMiB, {.level = Level::kMemoryOnly}));
  spilled.expect_whole(client.get_many(spilled.names));
  EXPECT_TRUE(client.info("spilled199")->in_memory);

  const Rows on_disk("disk", 50, 1000);
  ASSERT_TRUE(all_ok(client.put_many(on_disk.items, {.level = Level::kDiskOnly})));
  on_disk.expect_whole(client.get_many(on_disk.names));
}

TEST(Batches, GivePrivateCopiesThatAreReadOnlyToTheirLastByte) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const Rows rows("a", 12, [](std::size_t i) { return i % 5 == 2 ? 100 * kKiB : 1 + 2048 * i; });
  ASSERT_TRUE(all_ok(client.put_many(rows.items, {.level = Level::kDiskOnly})));
  const os::Descriptor zeroes(::open("/dev/zero", O_RDONLY));
  for (const Result<View>& view : client.get_many(rows.names)) {
    for (const std::byte* byte : {&view->bytes().front(), &view->bytes().back()})
      EXPECT_EQ(::read(zeroes.get(), const_cast<std::byte*>(byte), 1), -1) << view->size();
  }
}

TEST(Batches, FailWholeOnAStoreThatIsStopped) {
  std::optional<TestStore> store(std::in_place, kMiB);
  const Client client = store->attach();
  store.reset();
  const Rows rows("a", 2, 10);
  const std::vector stopped{Code::kNoStore, Code::kNoStore};
  EXPECT_EQ(codes_of(client.put_many(rows.items)), stopped);
  EXPECT_EQ(codes_of(client.get_many(rows.names)), stopped);
  EXPECT_EQ(codes_of(client.remove_many(rows.names)), stopped);
}

TEST(PrivateMemory, ShowsUnderItsWorkerForAsLongAsItLasts) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const auto private_bytes = [&] { return store.report().workers.at(0).private_bytes; };
  {
    Writer writer = client.create("large", 3 * kMiB).value();
    EXPECT_EQ(private_bytes(), 3 * kMiB);
    const View sealed = writer.seal_to_view().value();
    const View copy = client.get("large").value();
    EXPECT_EQ(private_bytes(), 6 * kMiB);
  }
  EXPECT_EQ(private_bytes(), 0U);
}

TEST(PrivateMemory, IsRefusedToThoseWhoAskForSharedOnly) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const std::vector<std::byte> large = pattern(2 * kMiB, 1);
  EXPECT_EQ(client.create("a", large.size(), {.shared_only = true}).code(), Code::kNoMemory);
  ASSERT_OK(client.put("a", large, {.shared_only = true}));
  EXPECT_EQ(client.get("a", {.shared_only = true}).code(), Code::kNoMemory);
  EXPECT_EQ(client.get_many(std::vector<std::string>{"a"}, {.shared_only = true})[0].code(),
            Code::kNoMemory);
  const auto never = [](Claim) -> Result<View> { return Status(Code::kIo, "computed"); };
  EXPECT_EQ(client.get_or_compute("a", never, {.shared_only = true}).code(), Code::kNoMemory);

  StreamWriter stream = client.create_stream("b", {.shared_only = true}).value();
  ASSERT_OK(stream.write(large));
  EXPECT_EQ(stream.seal_to_view().code(), Code::kNoMemory);
  EXPECT_OK(stream.seal());

  ASSERT_OK(client.put("small", "fits"));
  ASSERT_OK(client.create("usurper", kMiB, {.level = Level::kMemoryOnly}));
  EXPECT_EQ(client.get("small", {.shared_only = true})->text(), "fits");
}

}  // namespace
}  // namespace spillway::testing
