#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "examples/sort/run.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;

coordinator::StoreConfig off_heap_pool(std::uint64_t size) {
  return {.memory = alloc::MemorySettings{.on_heap = 0, .off_heap = size}};
}

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// Lines of up to `longest` letters. A small alphabet gives duplicates and long common prefixes.
std::string random_lines(std::size_t size, std::string_view alphabet, std::size_t longest) {
  std::minstd_rand random(size);
  std::string letters(64 * kKiB + longest, ' ');
  for (char& letter : letters) letter = alphabet[random() % alphabet.size()];
  std::string text;
  while (text.size() < size) {
    const std::size_t from = random() % (64 * kKiB);
    text.append(letters, from, random() % (longest + 1)).push_back('\n');
  }
  return text;
}

class Sort : public ::testing::Test {
 protected:
  void write_input(const std::string& text) const { std::ofstream(in_, std::ios::binary) << text; }

  // As `spillway run` starts it.
  Child start_worker(const TestStore& store, int rank, int workers) const {
    return Child([&] {
      ::setenv("SPILLWAY_STORE", store.name().c_str(), 1);
      ::setenv("SPILLWAY_RANK", std::to_string(rank).c_str(), 1);
      ::setenv("SPILLWAY_WORKERS", std::to_string(workers).c_str(), 1);
      ::dup2(::open(errors_.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
      ::execl(SPILLWAY_SORT, SPILLWAY_SORT, in_.c_str(), out_.c_str(), nullptr);
      FAIL() << "cannot start " SPILLWAY_SORT;
    });
  }

  void expect_exit(const TestStore& store, int workers, int status) const {
    std::vector<Child> children;
    children.reserve(workers);
    for (int rank = 0; rank < workers; ++rank) {
      children.push_back(start_worker(store, rank, workers));
    }
    for (Child& child : children) EXPECT_EQ(child.wait(), status) << read_file(errors_);
  }

  void expect_sorted_output() const {
    const std::string expected = directory_.path() + "/expected";
    Child reference([&] {
      ::setenv("LC_ALL", "C", 1);
      ::execlp("sort", "sort", "-o", expected.c_str(), in_.c_str(), nullptr);
      FAIL() << "cannot start sort";
    });
    ASSERT_EQ(reference.wait(), 0);
    ASSERT_TRUE(std::filesystem::exists(out_));
    EXPECT_TRUE(read_file(out_) == read_file(expected));
  }

  StoreReport expect_sorts(const std::string& text, int workers,
                           std::uint64_t pool = 4 * kMiB) const {
    const TestStore store(off_heap_pool(pool));
    write_input(text);
    expect_exit(store, workers, 0);
    expect_sorted_output();
    return store.report();
  }

  void expect_refusal(const std::string& cause) const {
    const TestStore store(off_heap_pool(4 * kMiB));
    expect_exit(store, 2, 1);
    EXPECT_THAT(read_file(errors_), HasSubstr(cause));
  }

  ScratchDirectory directory_;
  std::string in_ = directory_.path() + "/in";
  std::string out_ = directory_.path() + "/out";
  std::string errors_ = directory_.path() + "/errors";
};

TEST_F(Sort, AFileLargerThanThePoolWithOneTwoAndEightWorkers) {
  const std::string text = random_lines(6 * kMiB, "ab c", 300);
  for (const int workers : {1, 2, 8}) {
    EXPECT_GT(expect_sorts(text, workers, 2 * kMiB).disk.spilled_bytes, 3 * kMiB);
  }
}

TEST_F(Sort, MoreRunsThanOneMergeCanOpen) {
  // Each of these lines is a run, and costs its reader more than 256 KiB.
  std::string text = random_lines(100 * kKiB, "abc", 500);
  for (int i = 0; i < 200; ++i) {
    text += std::to_string(i * 7919 % 200) + std::string(64 * kKiB, 'x') + '\n';
  }
  const TestStore store(off_heap_pool(512 * kKiB));
  write_input(text);
  expect_exit(store, 1, 0);
  expect_sorted_output();
  // One block to sign in, one list, and as many runs as that names; the rest are merged runs.
  const std::size_t runs = store.attach().info("sort/slice-0")->size / sizeof(sorting::Run);
  EXPECT_GT(store.report().counters.puts, runs + 2);
}

TEST_F(Sort, TinyFilesOverwriteALongerOutput) {
  for (const char* text : {"c\nb\na\nb\n", "b\n\na", "\n", "x", ""}) expect_sorts(text, 3);
}

TEST_F(Sort, NulAndHighBytes) {
  expect_sorts(random_lines(100 * kKiB, std::string_view("\0\0\0\x01\x7f\x80\xff\r", 8), 12), 3);
}

TEST_F(Sort, AllLinesEqual) {
  std::string text;
  while (text.size() < 3 * kMiB) text += std::string(99, 'e') + '\n';
  expect_sorts(text, 4, kMiB);
}

TEST_F(Sort, LinesOfAMebibyte) {
  std::string text = random_lines(100 * kKiB, "xyz", 20);
  for (const char last : {'c', 'a', 'b'}) text += "y\n" + std::string(kMiB, 'y') + last + '\n';
  text += std::string(kMiB, 'y');
  expect_sorts(text, 8);
  expect_sorts(text, 1, 32 * kMiB);
}

TEST_F(Sort, APoolThatOthersHavePinnedFull) {
  const TestStore store(off_heap_pool(kMiB));
  const auto obstacle = store.attach().create("obstacle", kMiB).value();
  write_input(random_lines(kMiB, "abc", 200));
  expect_exit(store, 2, 0);
  expect_sorted_output();
}

TEST_F(Sort, WorkersNeedNotRunAtTheSameTime) {
  const TestStore store(off_heap_pool(kMiB));
  write_input(random_lines(kMiB, "abc", 200));
  for (const int rank : {2, 0, 1}) EXPECT_EQ(start_worker(store, rank, 3).wait(), 0);
  expect_sorted_output();
}

TEST_F(Sort, AWorkerTakesOverFromOneKilledWhileSorting) {
  const TestStore store(off_heap_pool(kMiB));
  write_input(random_lines(kMiB, "abc", 200));
  Task hog = store.attach().start_task().value();
  ASSERT_OK(hog.reserve_up_to(kMiB));
  Child victim = start_worker(store, 0, 2);
  ASSERT_TRUE(eventually([&] { return store.report().off_heap.active_tasks == 2; }));
  Child survivor = start_worker(store, 1, 2);
  victim.kill();
  ASSERT_OK(hog.end());

  EXPECT_EQ(survivor.wait(), 0);
  EXPECT_TRUE(store.attach().contains("sort/slice-0"));
}

TEST_F(Sort, RefusesALineBeyondItsLimit) {
  write_input("a\n" + std::string(16 * kMiB + 1, 'b') + "\nc\n");
  expect_refusal("a line is longer than");
}

TEST_F(Sort, RefusesToWriteOverItsInput) {
  write_input("b\na\n");
  std::filesystem::create_hard_link(in_, out_);
  expect_refusal("is the input");
  EXPECT_EQ(read_file(in_), "b\na\n");
}

TEST_F(Sort, UnreadableInputLeavesTheOutputAlone) {
  std::ofstream(out_) << "precious";
  expect_refusal("cannot open " + in_);
  ASSERT_EQ(::mkfifo(in_.c_str(), 0600), 0);
  expect_refusal("not a regular file");
  EXPECT_EQ(read_file(out_), "precious");
}

TEST_F(Sort, ReportsAnOutputThatIsFull) {
  write_input("b\na\n");
  out_ = "/dev/full";
  const TestStore store(off_heap_pool(kMiB));
  expect_exit(store, 1, 1);
  EXPECT_THAT(read_file(errors_), HasSubstr("cannot write /dev/full"));
}

TEST_F(Sort, RefusesAStoreThatHoldsAnEarlierSort) {
  const TestStore store(off_heap_pool(kMiB));
  write_input("b\na\n");
  expect_exit(store, 1, 0);
  expect_exit(store, 1, 1);
  EXPECT_EQ(read_file(out_), "a\nb\n");
}

}  // namespace
}  // namespace spillway::testing
