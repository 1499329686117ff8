#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include "iouring/spill_store.hpp"
#include "tests/iouring/device/faulty_device.hpp"
#include "tests/support/data.hpp"
#include "tests/support/disk_files.hpp"
#include "tests/support/process.hpp"

namespace spillway::iouring {

using spillway::testing::Child;
using spillway::testing::pattern;
using ::testing::HasSubstr;
using Bytes = std::vector<std::byte>;

// Memory that starts `shift` bytes past a page boundary, between two guard zones.
class Buffer {
 public:
  explicit Buffer(std::size_t size, std::size_t shift = 0);
  std::span<std::byte> bytes() const { return bytes_; }
  bool guards_intact() const;

 private:
  std::shared_ptr<Bytes> memory_;
  std::span<std::byte> bytes_;
};

struct Block {
  std::string name;
  Buffer content;
  Location location = {};
  Status status = {};  // Of the write.
};

// Incompressible, and different for each name.
Block make_block(const std::string& name, std::size_t size, std::size_t shift = 0);
Block make_text_block(const std::string& name, std::size_t size);
std::vector<Block> make_blocks(std::size_t count, std::size_t size,
                               const std::string& prefix = "b");

// A spill store on a real disk, behind a faulty device that starts out well-behaved.
class Disk {
 public:
  explicit Disk(Backend backend = Backend::kAuto);

  std::string add_directory(const std::string& name);
  // Closes the store, if any, and opens one from `setup` that adopts `live`.
  Status open(std::span<const Block> live = {});
  // Polls only when event_fd() asks for it, so a lost wake-up fails the test.
  void run_until(const std::function<bool()>& condition);

  // Each queues all its blocks before the first poll. Returns the first failure.
  Status write(std::span<Block> blocks);
  Status write(Block& block) { return write({&block, 1}); }
  // Also expects the right bytes from each read that succeeds.
  Status read(std::span<const Block> blocks, std::size_t shift = 0) const;
  Status read(const Block& block, std::size_t shift = 0) const { return read({&block, 1}, shift); }
  Status read_into(const Location& from, std::string_view name, std::span<std::byte> into) const;
  // As repacking does.
  Status move(Block& block);
  Location begin_stream(std::string_view name);
  Status write_frame(const Block& stream, std::uint64_t frame);
  // It only queues. The request lasts as long as this does.
  const WriteRequest& start_write(std::string_view name, std::span<const std::byte> bytes,
                                  const Location& stream = {},
                                  std::optional<std::uint64_t> frame = {});
  Status await(const WriteRequest& request);
  // Reads one frame of a stream's file with no help from the store.
  Bytes frame_of(const Location& stream, std::string_view name, std::uint64_t frame,
                 std::size_t size) const;
  // For what the device does, of which the store gives no notice.
  [[nodiscard]] bool comes_about(const std::function<bool()>& condition);
  Status verify(const Block& block) const;
  void release(std::span<const Block> blocks);

  // Runs until no byte is charged and no file is left.
  [[nodiscard]] bool all_is_given_back();
  std::vector<std::filesystem::path> files() const;
  std::filesystem::path file_of(const Block& block) const;
  std::uint64_t allocated_bytes() const;

  spillway::testing::ScratchDirectory scratch;
  spillway::testing::SharedFaults faults;
  std::vector<std::string> warnings;
  SpillStore::Setup setup;
  bool refuses = true;  // Whether run_until() refuses the writes that lack room.
  RequestCounts counts;
  std::list<WriteRequest> write_requests;
  std::unique_ptr<SpillStore> store;
};

// Runs a test on io_uring, where it is allowed, and on threads.
class OnEachBackend : public ::testing::TestWithParam<Backend>, public Disk {
 protected:
  OnEachBackend() : Disk(GetParam()) {}
  void SetUp() override;
};

std::string backend_name(const ::testing::TestParamInfo<Backend>& info);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a type.
#define SPILLWAY_TEST_ON_EACH_BACKEND(Suite)                                               \
  using Suite = OnEachBackend;                                                             \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(Backend::kUring, Backend::kThreads), \
                           backend_name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace spillway::iouring
