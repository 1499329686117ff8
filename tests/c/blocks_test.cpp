#include <unistd.h>

#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <thread>

#include "tests/c/fixture.hpp"

namespace spillway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(FromC, TheManualsExampleRuns) {
  const ScratchDirectory scratch;
  const std::string printed = scratch.path() + "/printed";
  Child example([&] {
    ::setenv("SPILLWAY_STORE", store.name().c_str(), 1);
    ASSERT_NE(std::freopen(printed.c_str(), "w", stdout), nullptr);
    ::execl(SPILLWAY_C_EXAMPLE, SPILLWAY_C_EXAMPLE, nullptr);
    FAIL() << "cannot run the example";
  });
  ASSERT_EQ(example.wait(), 0);
  std::ostringstream text;
  text << std::ifstream(printed).rdbuf();
  EXPECT_EQ(text.str(), "hello\ncomputed once\nno copy\n");
}

TEST_F(FromC, AReplaceFailsIfTheBlockHasChanged) {
  for (const std::string_view before : {"", "1"}) {
    spillway_view view;
    spillway_revision* revision = nullptr;
    ASSERT_C_OK(spillway_get_for_update(client, "n", 1, &view, &revision));
    EXPECT_EQ(spillway_revision_exists(revision), before.empty() ? 0 : 1);
    EXPECT_EQ(view.size, before.size());
    spillway_view_release(&view);
    EXPECT_C_OK(spillway_replace(client, revision, "1", 1, nullptr));
    EXPECT_TRUE(
        fails(spillway_replace(client, revision, "2", 1, nullptr), SPILLWAY_CHANGED, "changed"));
    spillway_revision_free(revision);
    EXPECT_EQ(get("n"), "1");
  }
  EXPECT_TRUE(refused(spillway_replace(client, nullptr, "2", 1, nullptr), "revision"));
}

TEST_F(FromC, BlocksAreThoseOfCppAndAViewOutlivesAll) {
  const std::string name("a\0😀", 6);
  ASSERT_C_OK(put(name, "from C"));
  EXPECT_TRUE(fails(put(name, "again"), SPILLWAY_ALREADY_EXISTS, "exists"));
  EXPECT_EQ(store.attach().get(name)->text(), "from C");
  ASSERT_OK(store.attach().put("b", "from C++", {.type = 7}));
  EXPECT_EQ(spillway_store_id(client), store.report().id);
  EXPECT_EQ(spillway_store_name(client), store.report().store);
  EXPECT_THAT(spillway_version(), ::testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));

  spillway_view view;
  ASSERT_C_OK(spillway_get(client, "b", SPILLWAY_STRLEN, nullptr, &view));
  EXPECT_TRUE(view.type == 7 && view.in_shared_memory == 1);
  ASSERT_C_OK(spillway_remove(client, "b", 1));
  EXPECT_EQ(Child([&] { EXPECT_EQ(text_and_release(view) + get(name), "from C++from C"); }).wait(),
            0);
  spillway_detach(std::exchange(client, nullptr));
  std::thread([moved = view]() mutable {
    EXPECT_EQ(text_and_release(moved), "from C++");
    spillway_view_release(&moved);
  }).join();
}

TEST_F(FromC, OptionsReachTheBlockAndItsInfo) {
  auto options = sized<spillway_put_options>();
  options.level = SPILLWAY_DISK_ONLY;
  options.flags = SPILLWAY_PUT_OWNED;
  options.group = "group and more";
  options.group_length = 5;
  options.ttl_ms = 3'600'000;
  const std::string name(255, 'n');
  ASSERT_C_OK(put(name, "text", &options));
  auto info = sized<spillway_block_info>();
  ASSERT_C_OK(spillway_info(client, name.data(), name.size(), &info));
  EXPECT_TRUE(info.name == name && info.name_length == 255 && info.size == 4);
  EXPECT_STREQ(info.group, "group");
  EXPECT_EQ(info.flags, SPILLWAY_BLOCK_ON_DISK | SPILLWAY_BLOCK_OWNED);
  EXPECT_TRUE(info.level == SPILLWAY_DISK_ONLY && info.ttl_ms > 0 && info.ttl_ms <= 3'600'000);

  auto getting = sized<spillway_get_options>();
  spillway_view view;
  ASSERT_C_OK(spillway_get(client, name.data(), name.size(), &getting, &view));
  EXPECT_EQ(view.in_shared_memory, 0);
  EXPECT_EQ(text_and_release(view), "text");
  getting.flags = SPILLWAY_GET_SHARED_ONLY;
  EXPECT_EQ(spillway_get(client, name.data(), name.size(), &getting, &view), SPILLWAY_NO_MEMORY);
  getting.wait_ms = 1;
  EXPECT_EQ(spillway_get(client, "absent", 6, &getting, &view), SPILLWAY_TIMED_OUT);

  int found = 0;
  ASSERT_C_OK(spillway_own(client, name.data(), name.size()));
  ASSERT_C_OK(spillway_contains(client, name.data(), name.size(), &found));
  EXPECT_EQ(found, 1);
  ASSERT_C_OK(spillway_disown(client, name.data(), name.size()));
  ASSERT_C_OK(spillway_contains(client, name.data(), name.size(), &found));
  EXPECT_EQ(found, 0);
  EXPECT_TRUE(refused(spillway_flush(client), "persist"));
}

TEST(FlushFromC, KeepsPutsAndRemovesThroughTheLossOfMemory) {
  const ScratchDirectory scratch;
  coordinator::StoreConfig config = plain_pool(8 * kMiB);
  config.store = unique_store_name();
  config.persist = scratch.path() + "/kept";
  std::optional<TestStore> store(std::in_place, config);
  auto options = sized<spillway_attach_options>();
  options.store = config.store.c_str();
  options.store_length = SPILLWAY_STRLEN;
  spillway_client* client = nullptr;
  ASSERT_C_OK(spillway_attach(&options, &client));

  EXPECT_C_OK(spillway_put(client, "gone", 4, "old", 3, nullptr));
  EXPECT_C_OK(spillway_flush(client));
  EXPECT_C_OK(spillway_remove(client, "gone", 4));
  EXPECT_C_OK(spillway_put(client, "kept", 4, "new", 3, nullptr));
  EXPECT_C_OK(spillway_flush(client));
  store->lose_memory();
  spillway_detach(client);

  store.emplace(config);
  ASSERT_C_OK(spillway_attach(&options, &client));
  spillway_view view;
  EXPECT_EQ(spillway_get(client, "gone", 4, nullptr, &view), SPILLWAY_NOT_FOUND);
  ASSERT_C_OK(spillway_get(client, "kept", 4, nullptr, &view));
  EXPECT_EQ(text_and_release(view), "new");
  spillway_detach(client);
}

TEST_F(FromC, GroupsAndPrefixesAreListedAndRemoved) {
  for (const char* name : {"rdd_1_0", "rdd_1_1", "rdd_2_0", "other"}) ASSERT_C_OK(put(name, "x"));
  const auto names = [&](const char* group, std::string_view prefix) {
    spillway_listing* listing = nullptr;
    EXPECT_C_OK(spillway_list(client, group, group != nullptr ? SPILLWAY_STRLEN : 0, prefix.data(),
                              prefix.size(), &listing));
    std::vector<std::string> listed;
    auto info = sized<spillway_block_info>();
    while (spillway_listing_get(listing, listed.size(), &info) == SPILLWAY_OK)
      listed.emplace_back(info.ttl_ms == SPILLWAY_FOREVER ? info.name : "with a ttl");
    EXPECT_EQ(spillway_listing_count(listing), listed.size());
    spillway_listing_free(listing);
    return listed;
  };
  EXPECT_THAT(names(nullptr, {}), ElementsAre("other", "rdd_1_0", "rdd_1_1", "rdd_2_0"));
  EXPECT_THAT(names("rdd_1", {}), ElementsAre("rdd_1_0", "rdd_1_1"));
  EXPECT_THAT(names(nullptr, "rdd_2"), ElementsAre("rdd_2_0"));

  ASSERT_C_OK(spillway_expect_blocks(client, "rdd_1", 5, 123'456));
  char* json = nullptr;
  ASSERT_C_OK(spillway_report_json(client, &json));
  EXPECT_THAT(json, HasSubstr("123456"));
  spillway_json_free(json);

  std::size_t removed = 0;
  ASSERT_C_OK(spillway_remove_group(client, "rdd_1", 5, &removed));
  EXPECT_EQ(removed, 2);
  ASSERT_C_OK(spillway_remove_prefix(client, "rdd", 3, nullptr));
  EXPECT_THAT(names(nullptr, {}), ElementsAre("other"));
}

TEST_F(FromC, ABatchHasACodeAndAMessageForEachItem) {
  ASSERT_C_OK(put("b", "old"));
  const std::array<spillway_bytes, 3> names{{{"a", SPILLWAY_STRLEN}, {"b", 1}, {"", 0}}};
  std::array<spillway_bytes, 3> values{{{"1", 1}, {"2", 1}, {nullptr, 1}}};
  std::array<spillway_code, 3> codes{};
  EXPECT_TRUE(refused(
      spillway_put_many(client, 3, names.data(), values.data(), nullptr, codes.data()), "value"));
  EXPECT_THAT(codes, ::testing::Each(SPILLWAY_INVALID_ARGUMENT));
  EXPECT_THAT(spillway_batch_message(2), HasSubstr("value"));

  values[2].size = 0;
  EXPECT_TRUE(
      fails(spillway_put_many(client, 3, names.data(), values.data(), nullptr, codes.data()),
            SPILLWAY_ALREADY_EXISTS, "'b'"));
  EXPECT_THAT(codes, ElementsAre(SPILLWAY_OK, SPILLWAY_ALREADY_EXISTS, SPILLWAY_INVALID_ARGUMENT));
  EXPECT_STREQ(spillway_batch_message(0), "");
  EXPECT_THAT(spillway_batch_message(2), HasSubstr("1 to 255"));
  EXPECT_STREQ(spillway_batch_message(3), "");

  std::array<spillway_view, 3> views{};
  EXPECT_TRUE(
      refused(spillway_get_many(client, 3, names.data(), nullptr, views.data(), nullptr), ""));
  EXPECT_EQ(text_and_release(views[0]), "1");
  EXPECT_EQ(text_and_release(views[1]), "old");
  EXPECT_EQ(views[2].data, nullptr);
  std::size_t started = 9;
  ASSERT_C_OK(spillway_prefetch(client, 2, names.data(), &started));
  EXPECT_EQ(started, 0);
  ASSERT_C_OK(spillway_remove_many(client, 2, names.data(), codes.data()));
  EXPECT_STREQ(spillway_batch_message(1), "");
  EXPECT_EQ(store.report().blocks, 0);
  EXPECT_C_OK(spillway_remove_many(client, 0, nullptr, nullptr));
}

TEST_F(FromC, AWriterIsFilledInPlace) {
  spillway_writer* writer = nullptr;
  ASSERT_C_OK(spillway_create(client, "a", 1, 100, nullptr, &writer));
  spillway_writer_free(writer);
  ASSERT_C_OK(spillway_create(client, "a", 1, 100, nullptr, &writer));
  std::memset(spillway_writer_data(writer), 'w', spillway_writer_size(writer));
  EXPECT_EQ(spillway_writer_in_shared_memory(writer), 1);
  EXPECT_TRUE(refused(spillway_writer_shrink(writer, 101), "shrink"));
  ASSERT_C_OK(spillway_writer_shrink(writer, 3));
  spillway_view view;
  ASSERT_C_OK(spillway_writer_seal(writer, &view));
  EXPECT_EQ(spillway_writer_data(writer), nullptr);
  EXPECT_TRUE(refused(spillway_writer_seal(writer, nullptr), "spent"));
  spillway_writer_free(writer);
  EXPECT_EQ(text_and_release(view), "www");
}

TEST_F(FromC, StreamsCarryMoreThanThePool) {
  spillway_stream_writer* writer = nullptr;
  ASSERT_C_OK(spillway_create_stream(client, "a", 1, 0, nullptr, &writer));
  std::vector<std::byte> piece(kMiB);
  for (std::uint64_t at = 0; at < 10 * kMiB; at += kMiB) {
    fill_pattern(piece, 1, at);
    ASSERT_C_OK(spillway_stream_writer_write(writer, piece.data(), piece.size()));
    EXPECT_TRUE(at > 0 ||
                std::memcmp(spillway_stream_writer_written(writer), piece.data(), kMiB) == 0);
  }
  EXPECT_EQ(spillway_stream_writer_size(writer), 10 * kMiB);
  EXPECT_EQ(spillway_stream_writer_written(writer), nullptr);
  ASSERT_C_OK(spillway_stream_writer_seal(writer, nullptr));
  spillway_stream_writer_free(writer);

  spillway_stream_reader* reader = nullptr;
  ASSERT_C_OK(spillway_open_stream(client, "a", 1, 0, &reader));
  EXPECT_TRUE(spillway_stream_reader_size(reader) == 10 * kMiB &&
              spillway_stream_reader_type(reader) == 0);
  ASSERT_C_OK(spillway_stream_reader_seek(reader, 9 * kMiB + 5));
  std::size_t count = 0;
  ASSERT_C_OK(spillway_stream_reader_read(reader, piece.data(), piece.size(), &count));
  EXPECT_TRUE(count == kMiB - 5 && is_pattern(std::span(piece).first(count), 1, 9 * kMiB + 5));
  EXPECT_EQ(spillway_stream_reader_position(reader), 10 * kMiB);
  spillway_stream_reader_free(reader);
}

TEST_F(FromC, AComputationThatFailsInAnyWayLeavesTheNameToTheNext) {
  static const spillway_compute_callback kSucceed = [](void*, spillway_claim* claim,
                                                       spillway_view* view) {
    const std::uint64_t type = 7;
    spillway_writer* writer = nullptr;
    EXPECT_C_OK(spillway_claim_create(claim, 2, &type, &writer));
    std::memcpy(spillway_writer_data(writer), "42", 2);
    const spillway_code code = spillway_writer_seal(writer, view);
    spillway_writer_free(writer);
    return code;
  };
  spillway_view view;
  const auto compute = [&](spillway_compute_callback callback) {
    return spillway_get_or_compute(client, "a", 1, callback, nullptr, nullptr, 0, &view);
  };
  EXPECT_TRUE(fails(compute([](auto...) { return spillway_fail(SPILLWAY_CORRUPT, "bad row", 7); }),
                    SPILLWAY_CORRUPT, "bad row"));
  EXPECT_TRUE(fails(compute([](auto...) -> spillway_code { return SPILLWAY_CORRUPT; }),
                    SPILLWAY_CORRUPT, "compute callback failed"));
  EXPECT_TRUE(fails(compute([](auto...) { return 256; }), SPILLWAY_IO, "code 256"));
  EXPECT_TRUE(refused(compute([](auto...) { return 0; }), "no view"));
  EXPECT_TRUE(fails(compute([](auto...) -> spillway_code { throw std::bad_alloc(); }),
                    SPILLWAY_NO_MEMORY, "malloc"));
  EXPECT_TRUE(fails(compute([](auto...) -> spillway_code { throw 1; }), SPILLWAY_IO, "threw"));
  EXPECT_EQ(compute([](auto... given) { return kSucceed(given...) + SPILLWAY_IO; }), SPILLWAY_IO);
  ASSERT_C_OK(spillway_remove(client, "a", 1));

  ASSERT_C_OK(compute(kSucceed));
  EXPECT_EQ(view.type, 7);
  EXPECT_EQ(text_and_release(view), "42");
  ASSERT_C_OK(compute([](auto...) -> spillway_code { return SPILLWAY_IO; }));
  EXPECT_EQ(text_and_release(view), "42");
}

TEST_F(FromC, AClientsCallbacksHearOfEvictionsAndWarningsAndEndWaits) {
  std::vector<std::string> heard;
  spillway_attach_options attaching = attach_options();
  attaching.context = &heard;
  attaching.on_eviction = [](void* to, const char* name, size_t length, uint64_t size,
                             int on_disk) {
    static_cast<decltype(heard)*>(to)->push_back(std::string(name, length) + " " +
                                                 std::to_string(size / kMiB + on_disk));
  };
  attaching.on_warning = [](void* to, const char* text) {
    static_cast<decltype(heard)*>(to)->emplace_back(text);
  };
  attaching.interrupted = [](void* to) {
    return int{static_cast<decltype(heard)*>(to)->size() > 1};
  };
  spillway_detach(client);
  ASSERT_C_OK(spillway_attach(&attaching, &client));

  auto options = sized<spillway_put_options>();
  options.level = SPILLWAY_MEMORY_ONLY_2;
  const std::string value(5 * kMiB, 'v');
  ASSERT_C_OK(put("a", value, &options));
  spillway_hold* hold = nullptr;
  ASSERT_C_OK(spillway_hold_block(client, "a", 1, nullptr, &hold));
  EXPECT_EQ(put("b", value, &options), SPILLWAY_NO_MEMORY);
  spillway_hold_release(hold);
  spillway_writer* writer = nullptr;
  ASSERT_C_OK(spillway_create(client, "b", 1, value.size(), &options, &writer));
  spillway_writer_free(writer);
  EXPECT_THAT(heard, ElementsAre(HasSubstr("replicas"), "a 5"));

  spillway_stream_reader* reader = nullptr;
  EXPECT_EQ(spillway_open_stream(client, "a", 1, SPILLWAY_FOREVER, &reader), SPILLWAY_INTERRUPTED);
}

}  // namespace
}  // namespace spillway::testing
