#include "spillway/ostream.hpp"

#include <iomanip>
#include <sstream>

#include "tests/values/relocation.hpp"

namespace spillway::testing {
namespace {

// Numbers, single characters and, now and then, a string larger than the stream's buffer.
void print_rows(std::ostream& out, int rows) {
  for (int row = 0; row < rows && out; ++row) {
    out << std::setw(9) << row << ',' << row * 0.25;
    out.put('\n');
    if (row % 1000 == 999) out << std::string(100'000, static_cast<char>('a' + row % 26));
  }
}

std::string rows_as_text(int rows) {
  std::ostringstream text;
  print_rows(text, rows);
  return text.str();
}

std::string as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void expect_rows(const TestStore& store, int rows) {
  in_another_process(store, [&](const Client& client) {
    EXPECT_TRUE(client.get("rows")->text() == rows_as_text(rows));
  });
}

TEST(OStream, SealsAtTheExactSizeAndThenTakesNoMore) {
  const TestStore store(4 * kMiB);
  OStream out(store.attach().create_stream("rows").value());
  print_rows(out, 5500);
  EXPECT_EQ(static_cast<std::size_t>(out.tellp()), rows_as_text(5500).size());
  ASSERT_OK(out.seal());

  EXPECT_FALSE(out << "late");
  expect_rows(store, 5500);
}

TEST(OStream, ContinuesToDiskWhenThePoolIsFull) {
  const TestStore store(2 * kMiB);
  OStream out(store.attach().create_stream("rows").value());
  print_rows(out, 30'000);
  const auto view = out.seal_to_view();
  ASSERT_OK(view);
  EXPECT_FALSE(view->in_shared_memory());
  expect_rows(store, 30'000);
}

TEST(OStream, UnsealedIsAborted) {
  const TestStore store(2 * kMiB);
  const Client client = store.attach();
  OStream(client.create_stream("rows").value()) << "text" << std::flush;
  EXPECT_OK(client.put("rows", ""));
  EXPECT_EQ(store.report().on_heap.storage_used, 0U);
}

TEST(OStream, ARefusalLosesNothingAndCanBeResumed) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  auto obstacle = std::make_optional(client.create("obstacle", 2 * kMiB).value());
  const std::string all = rows_as_text(20'000);

  OStream out(client.create_stream("rows", {.level = Level::kMemoryOnlySer}).value());
  print_rows(out, 20'000);
  ASSERT_TRUE(out.bad());
  EXPECT_EQ(out.status().code(), Code::kNoMemory);
  EXPECT_GT(out.size(), kMiB);
  EXPECT_TRUE(as_text(out.written()) + as_text(out.pending()) == all.substr(0, out.size()));
  EXPECT_EQ(out.seal().code(), Code::kNoMemory);

  obstacle.reset();
  out.clear();
  out << all.substr(out.size());
  ASSERT_OK(out.seal());
  expect_rows(store, 20'000);
}

TEST(OStream, ARefusalAtTheSealKeepsThePendingBytes) {
  const TestStore store(kMiB);
  OStream out(store.attach().create_stream("rows", {.level = Level::kMemoryOnlySer}).value());
  ASSERT_TRUE(out << std::string(kMiB, 'x') << "tail");

  EXPECT_EQ(out.seal().code(), Code::kNoMemory);
  EXPECT_EQ(out.written().size(), kMiB);
  EXPECT_EQ(as_text(out.pending()), "tail");
}

TEST(OStream, AFailedInsertionForbidsTheSeal) {
  const TestStore store(2 * kMiB);
  OStream out(store.attach().create_stream("rows").value());
  out.setstate(std::ios::failbit);
  out << "skipped";
  EXPECT_EQ(out.seal().code(), Code::kInvalidArgument);
}

}  // namespace
}  // namespace spillway::testing
