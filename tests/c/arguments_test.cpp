#include <cstring>
#include <thread>

#include "tests/c/fixture.hpp"

namespace spillway::testing {
namespace {

// Released programs have these built in.
static_assert(sizeof(spillway_view) == 64 && offsetof(spillway_attach_options, interrupted) == 56 &&
              offsetof(spillway_put_options, ttl_ms) == 40 &&
              offsetof(spillway_get_options, flags) == 16 &&
              offsetof(spillway_execution_options, wait_ms) == 16 &&
              offsetof(spillway_block_info, group) == 320);

// Every parameter zero or null.
template <typename... Parameters>
auto call_with_nulls(auto (*function)(Parameters...)) {
  return function(Parameters{}...);
}

template <typename... Functions>
void expect_all_refuse_nulls(Functions... functions) {
  int position = 0;
  const auto expect = [&](auto function) {
    EXPECT_TRUE(refused(call_with_nulls(function), "must not be null")) << "number " << position;
    ++position;
  };
  (expect(functions), ...);
}

template <typename... Functions>
bool all_give_nothing_for_null(Functions... functions) {
  return (!call_with_nulls(functions) && ...);
}

TEST(NullFromC, IsRefusedOrIgnoredByEveryFunction) {
  expect_all_refuse_nulls(
      spillway_attach, spillway_put, spillway_get, spillway_hold_block, spillway_remove,
      spillway_remove_group, spillway_remove_prefix, spillway_expect_blocks, spillway_lease_group,
      spillway_own, spillway_disown, spillway_flush, spillway_contains, spillway_info,
      spillway_list, spillway_listing_get, spillway_report_json, spillway_put_many,
      spillway_get_many, spillway_remove_many, spillway_prefetch, spillway_create,
      spillway_writer_shrink, spillway_writer_seal, spillway_create_stream,
      spillway_stream_writer_write, spillway_stream_writer_seal, spillway_open_stream,
      spillway_stream_reader_read, spillway_stream_reader_seek, spillway_get_or_compute,
      spillway_claim_create, spillway_claim_create_stream, spillway_start_task,
      spillway_task_reserve_up_to, spillway_task_release, spillway_task_allocate, spillway_task_end,
      spillway_task_add_consumer, spillway_consumer_reserve_up_to, spillway_consumer_release,
      spillway_consumer_allocate, spillway_page_seal_as);
  EXPECT_TRUE(all_give_nothing_for_null(
      spillway_listing_count, spillway_writer_data, spillway_writer_size,
      spillway_writer_in_shared_memory, spillway_stream_writer_size, spillway_stream_writer_written,
      spillway_stream_reader_position, spillway_stream_reader_size, spillway_stream_reader_type,
      spillway_task_held, spillway_consumer_held, spillway_page_data, spillway_page_size));
  EXPECT_STREQ(spillway_store_name(nullptr), "");
  EXPECT_STREQ(spillway_store_id(nullptr), "");
  [](auto... frees) { (frees(nullptr), ...); }(
      spillway_detach, spillway_view_release, spillway_hold_release, spillway_listing_free,
      spillway_json_free, spillway_writer_free, spillway_stream_writer_free,
      spillway_stream_reader_free, spillway_task_free, spillway_consumer_free, spillway_page_free);
}

TEST_F(FromC, BadArgumentsAreNamedAndStoreNothing) {
  EXPECT_TRUE(refused(spillway_put(client, nullptr, 1, "x", 1, nullptr), "name"));
  EXPECT_TRUE(refused(spillway_put(client, nullptr, SPILLWAY_STRLEN, "x", 1, nullptr), "name"));
  EXPECT_TRUE(refused(spillway_put(client, nullptr, 0, "x", 1, nullptr), "1 to 255"));
  EXPECT_TRUE(refused(spillway_put(client, "a", SIZE_MAX - 1, "x", 1, nullptr), "length of -2"));
  EXPECT_TRUE(refused(spillway_put(client, "a", 1, nullptr, 1, nullptr), "data"));
  EXPECT_TRUE(refused(spillway_put(client, "a", 1, "x", SIZE_MAX, nullptr), "length of -1"));
  EXPECT_TRUE(refused(put("\xff", "x"), "'\\xff'"));

  const auto put_with = [&](auto change) {
    auto options = sized<spillway_put_options>();
    change(options);
    return put("a", "x", &options);
  };
  EXPECT_TRUE(refused(put_with([](auto& o) { o.level = 256 + 4; }), "level"));
  EXPECT_TRUE(refused(put_with([](auto& o) { o.level = -1; }), "level"));
  EXPECT_TRUE(refused(put_with([](auto& o) { o.flags = 8; }), "flags"));
  EXPECT_TRUE(refused(put_with([](auto& o) { o.ttl_ms = -1; }), "ttl_ms"));
  EXPECT_TRUE(refused(put_with([](auto& o) { o.group = "g"; }), "group_length"));
  EXPECT_TRUE(refused(put_with([](auto& o) { o.group_length = 1; }), "group"));
  for (const std::size_t size : {0, 4, 12, 1 << 20})
    EXPECT_TRUE(refused(put_with([&](auto& o) { o.struct_size = size; }), "struct_size"));
  EXPECT_EQ(store.report().blocks, 0);

  auto waiting = sized<spillway_get_options>();
  waiting.wait_ms = -1;
  spillway_view view;
  std::memset(&view, 0xff, sizeof view);
  EXPECT_TRUE(refused(spillway_get(client, "a", 1, &waiting, &view), "SPILLWAY_FOREVER"));
  EXPECT_EQ(view.data, nullptr);
  spillway_view_release(&view);

  spillway_writer* writer = nullptr;
  EXPECT_TRUE(refused(spillway_create(client, "a", 1, UINT64_MAX, nullptr, &writer), "at most"));
  EXPECT_C_OK(spillway_put(client, "empty", 5, nullptr, 0, nullptr));
}

TEST_F(FromC, StructsOfOlderAndNewerReleasesWork) {
  // On the heap and no larger than it says, so that a sanitizer sees any read past its end.
  const auto older = std::make_unique<std::uint64_t[]>(2);
  auto options = sized<spillway_put_options>();
  options.struct_size = 16;
  options.level = SPILLWAY_MEMORY_ONLY;
  std::memcpy(older.get(), &options, 16);
  ASSERT_C_OK(put("a", "x", reinterpret_cast<spillway_put_options*>(older.get())));

  struct {
    spillway_put_options known;
    std::uint64_t added;
  } newer{};
  newer.known.struct_size = sizeof newer;
  newer.known.type = 7;
  ASSERT_C_OK(put("b", "x", &newer.known));
  newer.added = 1;
  EXPECT_TRUE(refused(put("c", "x", &newer.known), "newer library"));

  struct {
    spillway_block_info known;
    std::uint64_t added;
  } info{{}, 9};
  info.known.struct_size = offsetof(spillway_block_info, age_ms);
  info.known.age_ms = -5;
  ASSERT_C_OK(spillway_info(client, "a", 1, &info.known));
  EXPECT_TRUE(info.known.level == SPILLWAY_MEMORY_ONLY && info.known.age_ms == -5);
  info.known.struct_size = sizeof info;
  ASSERT_C_OK(spillway_info(client, "b", 1, &info.known));
  EXPECT_TRUE(info.known.type == 7 && info.added == 0 && info.known.struct_size == sizeof info);
}

TEST_F(FromC, EachThreadHasItsOwnMessageOfOneLineOfUtf8) {
  EXPECT_EQ(get(std::string("é\0\n", 4)), "code 1");
  std::thread([] {
    EXPECT_STREQ(spillway_error_message(), "");
    EXPECT_EQ(spillway_fail(SPILLWAY_IO, "a\0\xff\n", 4), SPILLWAY_IO);
    EXPECT_STREQ(spillway_error_message(), "a\\x00\\xff\\n");
    std::string endless;
    for (int i = 0; i < 5000; ++i) endless += "é";
    spillway_fail(SPILLWAY_IO, endless.data(), endless.size());
    const std::string cut = spillway_error_message();
    EXPECT_TRUE(cut.ends_with("é") && endless.starts_with(cut));
  }).join();
  EXPECT_STREQ(spillway_error_message(), "there is no block 'é\\x00\\x0a'");
}

TEST_F(FromC, AStoreThatIsNotThereGivesNoClient) {
  spillway_attach_options options = attach_options();
  options.store_length -= 1;
  spillway_client* other = client;
  EXPECT_EQ(spillway_attach(&options, &other), SPILLWAY_NO_STORE);
  EXPECT_EQ(other, nullptr);
  options.store_length = 0;
  EXPECT_TRUE(refused(spillway_attach(&options, &other), "store_length"));
}

}  // namespace
}  // namespace spillway::testing
