#include "spillway/containers.hpp"

#include <array>
#include <stdexcept>

#include "tests/values/relocation.hpp"

namespace spillway::testing {
namespace {

using WordIndex = Map<String, Vector<int>>;
constexpr int kWords = 500;

// Too long for a String to keep inside itself.
std::string word(int number) { return "a word that is rather long, " + std::to_string(number); }

void fill_index(WordIndex& index) {
  for (int number = 0; number < kWords; ++number) {
    auto& places = index[String(word(number).c_str(), index.get_allocator())];
    for (int i = 0; i <= number % 7; ++i) places.push_back(number + i);
  }
}

void expect_index(const WordIndex& index) {
  ASSERT_EQ(index.size(), std::size_t{kWords});
  for (int number = 0; number < kWords; ++number) {
    const auto found = index.find(word(number));
    ASSERT_TRUE(found != index.end());
    ASSERT_EQ(found->second.back(), number + number % 7);
  }
  EXPECT_TRUE(index.find("absent") == index.end());
}

void expect_index_in(const TestStore& store) {
  in_another_process(store, [](const Client& client) {
    const auto index = get_object<WordIndex>(client, "index").value();
    EXPECT_TRUE(index.in_shared_memory());
    expect_index(*index);
  });
}

// Boost declares that class differently for g++ and for clang.
TEST(Object, HasATagThatDoesNotDependOnBoostsAllocatorAdaptor) {
  const std::string_view name = typeid(WordIndex).name();
  EXPECT_EQ(name.find("scoped_allocator_adaptor"), name.npos);
}

struct Document {
  explicit Document(const Allocator<>& allocator) : title(allocator), paragraphs(allocator) {}
  int year = 0;
  String title;
  Vector<String> paragraphs;
};

TEST(Object, MayBeAStructOfContainers) {
  const TestStore store(4 * kMiB);
  ASSERT_OK(put_object<Document>(store.attach(), "document", kMiB, [](Document& document) {
    document.year = 1859;
    document.title = word(0).c_str();
    for (int i = 0; i < 100; ++i) document.paragraphs.emplace_back(word(i).c_str());
  }));
  in_another_process(store, [](const Client& client) {
    const auto document = get_object<Document>(client, "document").value();
    EXPECT_EQ(document->year, 1859);
    EXPECT_EQ(document->title.c_str(), word(0));
    EXPECT_EQ(document->paragraphs.at(99).c_str(), word(99));
  });
}

TEST(Object, RefusesToBeCopiedOutOfItsView) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_object<WordIndex>(client, "index", kMiB, [](WordIndex& index) {
    fill_index(index);
    EXPECT_EQ(WordIndex(index).size(), index.size());
  }));
  const auto index = get_object<WordIndex>(client, "index").value();
  EXPECT_THROW((void)WordIndex(*index), Error);
  EXPECT_THROW((void)String(index->begin()->first), Error);
  EXPECT_THROW((void)Vector<int>(index->begin()->second), Error);
  expect_index(*index);
}

TEST(Object, IsShrunkToFitAndReadInPlaceByAnotherProcess) {
  const TestStore store(4 * kMiB);
  ASSERT_OK(put_object<WordIndex>(store.attach(), "index", 3 * kMiB, fill_index));
  EXPECT_LT(store.report().on_heap.storage_used, kWords * 256U);
  expect_index_in(store);
}

TEST(Object, SurvivesSpillAndRestoreAtAnotherAddress) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_object<WordIndex>(client, "index", kMiB, fill_index));
  spill_and_displace(client, "index", 4 * kMiB);
  expect_index_in(store);
}

TEST(Object, SurvivesCompaction) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  put_and_compact(client, "index",
                  [&] { EXPECT_OK(put_object<WordIndex>(client, "index", kMiB, fill_index)); });
  expect_index_in(store);
}

TEST(Object, WorksOnPrivateBuffersWhenItIsOnlyOnDisk) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_object<WordIndex>(client, "index", kMiB, fill_index, {.level = Level::kDiskOnly}));
  const auto index = get_object<WordIndex>(client, "index").value();
  EXPECT_FALSE(index.in_shared_memory());
  expect_index(*index);
}

TEST(Object, OutgrowingItsCapacityIsAnErrorThatLeavesNothing) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  for (const std::uint64_t capacity : {0, 1, 255, 256, 300, 4096, 20'000}) {
    EXPECT_EQ(put_object<WordIndex>(client, "index", capacity, fill_index).code(), Code::kNoMemory);
  }
  const auto one_large_request = [](Vector<int>& numbers) { numbers.reserve(kGiB); };
  EXPECT_EQ(put_object<Vector<int>>(client, "index", kMiB, one_large_request).code(),
            Code::kNoMemory);
  EXPECT_EQ(store.report().on_heap.storage_used, 0U);
  EXPECT_OK(put_object<WordIndex>(client, "index", kMiB, fill_index));
}

TEST(Object, AnExceptionOfTheCallerAbortsTheBlock) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const auto give_up = [](Vector<int>&) { throw std::domain_error("no"); };
  EXPECT_THROW((void)put_object<Vector<int>>(client, "a", kMiB, give_up), std::domain_error);
  EXPECT_EQ(store.report().on_heap.storage_used, 0U);
}

TEST(Object, ReadAsAnotherTypeIsAnError) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_object<int>(client, "object", kKiB, [](int& number) { number = 7; }));
  ASSERT_OK(put_array(client, "array", std::array{1, 2, 3}));

  EXPECT_EQ(**get_object<int>(client, "object"), 7);
  EXPECT_EQ(get_object<unsigned>(client, "object").code(), Code::kWrongType);
  EXPECT_EQ(get_array<int>(client, "object").code(), Code::kWrongType);
  EXPECT_EQ(get_object<int>(client, "array").code(), Code::kWrongType);
}

TEST(Object, IsComputedThroughAClaim) {
  const TestStore store(4 * kMiB);
  const auto compute = [](Claim claim) {
    return put_object<WordIndex>(std::move(claim), kMiB, fill_index);
  };
  EXPECT_OK(ObjectView<WordIndex>::from(store.attach().get_or_compute("index", compute)));
  expect_index_in(store);
}

}  // namespace
}  // namespace spillway::testing
