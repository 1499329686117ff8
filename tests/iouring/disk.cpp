#include "tests/iouring/disk.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "iouring/format/page.hpp"
#include "iouring/read/frames.hpp"
#include "iouring/verify.hpp"
#include "tests/support/process.hpp"

namespace spillway::iouring {
namespace {

constexpr std::size_t kGuardSize = 64;
constexpr int kGuardByte = 0xa5;

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace

Buffer::Buffer(std::size_t size, std::size_t shift)
    : memory_(std::make_shared<Bytes>(size + shift + kPage + 2 * kGuardSize)) {
  std::memset(memory_->data(), kGuardByte, memory_->size());
  const auto start = reinterpret_cast<std::uintptr_t>(memory_->data());
  bytes_ = std::span(*memory_).subspan(round_up(start + kGuardSize, kPage) - start + shift, size);
}

bool Buffer::guards_intact() const {
  const Bytes guard(kGuardSize, std::byte{kGuardByte});
  return same_bytes({bytes_.data() - kGuardSize, kGuardSize}, guard) &&
         same_bytes({bytes_.data() + bytes_.size(), kGuardSize}, guard);
}

Block make_block(const std::string& name, std::size_t size, std::size_t shift) {
  Block block{name, Buffer(size, shift)};
  spillway::testing::fill_pattern(block.content.bytes(), std::hash<std::string>()(name));
  return block;
}

Block make_text_block(const std::string& name, std::size_t size) {
  Block block{name, Buffer(size)};
  std::string text;
  for (int line = 0; text.size() < size; ++line) {
    text += std::to_string(line) + ": " + name + std::string(100, '.') + "\n";
  }
  std::memcpy(block.content.bytes().data(), text.data(), size);
  return block;
}

std::vector<Block> make_blocks(std::size_t count, std::size_t size, const std::string& prefix) {
  std::vector<Block> blocks;
  blocks.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    blocks.push_back(make_block(prefix + std::to_string(i), size));
  }
  return blocks;
}

Disk::Disk(Backend backend) {
  add_directory("first");
  setup.options.backend = backend;
  setup.options.wrap_device = faults.wrapper();
  setup.warn = [this](std::string_view warning) { warnings.emplace_back(warning); };
}

std::string Disk::add_directory(const std::string& name) {
  std::filesystem::create_directory(setup.directories.emplace_back(scratch.path() + "/" + name));
  return setup.directories.back();
}

Status Disk::open(std::span<const Block> live) {
  store.reset();
  SpillStore::Setup adopting = setup;
  for (const Block& block : live) adopting.live.push_back(block.location);
  auto opened = SpillStore::open(std::move(adopting));
  if (opened) store = std::move(*opened);
  return opened.status();
}

void Disk::run_until(const std::function<bool()>& condition) {
  for (store->poll(); !condition(); store->poll()) {
    if (refuses && store->shortfall() != 0) {
      store->refuse_for_lack_of_room();
      continue;
    }
    pollfd event{store->event_fd(), POLLIN, 0};
    if (::poll(&event, 1, 60'000) == 0) throw std::runtime_error("the spill store fell silent");
  }
}

const WriteRequest& Disk::start_write(std::string_view name, std::span<const std::byte> bytes,
                                      const Location& stream, std::optional<std::uint64_t> frame) {
  WriteRequest& request = write_requests.emplace_back();
  request.name = name;
  request.location = stream;
  request.counts = &counts;
  request.bytes = bytes;
  request.stream_frame = frame;
  store->write(request);
  return request;
}

Status Disk::read_into(const Location& from, std::string_view name,
                       std::span<std::byte> into) const {
  Status status = check_location(from, name, into.size());
  const Result<SpillFile> file = store->open_for_reading(from.file, false);
  if (status) status = file.status();
  for (std::uint64_t frame = 0; status && frame < frame_count(into.size()); ++frame) {
    const FramePlace place = locate_frame(from, name, into.size(), frame);
    status = read_frame(*file, place, into.subspan(frame * kFrameSize, place.raw_size));
  }
  return status;
}

Status Disk::move(Block& block) {
  Bytes buffer(block.content.bytes().size());
  WriteRequest& request = write_requests.emplace_back();
  request.name = block.name;
  request.counts = &counts;
  request.repacks = true;
  request.source = block.location;
  request.buffer = buffer;
  store->write(request);
  if (await(request)) store->release(std::exchange(block.location, request.location));
  return request.status;
}

Status Disk::await(const WriteRequest& request) {
  if (!request.done) run_until([&] { return request.done; });
  return request.status;
}

Status Disk::write(std::span<Block> blocks) {
  std::vector<const WriteRequest*> requests;
  for (const Block& block : blocks)
    requests.push_back(&start_write(block.name, block.content.bytes()));
  Status first_failure;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    blocks[i].status = await(*requests[i]);
    blocks[i].location = blocks[i].status ? requests[i]->location : Location{};
    if (first_failure.ok()) first_failure = blocks[i].status;
  }
  return first_failure;
}

Status Disk::read(std::span<const Block> blocks, std::size_t shift) const {
  Status first_failure;
  for (const Block& block : blocks) {
    const Buffer buffer(block.content.bytes().size(), shift);
    const Status status = read_into(block.location, block.name, buffer.bytes());
    EXPECT_TRUE(buffer.guards_intact()) << block.name;
    EXPECT_TRUE(!status || same_bytes(buffer.bytes(), block.content.bytes())) << block.name;
    if (first_failure.ok()) first_failure = status;
  }
  return first_failure;
}

Location Disk::begin_stream(std::string_view name) {
  WriteRequest& request = write_requests.emplace_back();
  request.name = name;
  request.counts = &counts;
  request.begins_stream = true;
  store->write(request);
  await(request).throw_if_error();
  return request.location;
}

Status Disk::write_frame(const Block& stream, std::uint64_t frame) {
  const auto rest = stream.content.bytes().subspan(frame * kFrameSize);
  return await(start_write(stream.name, rest.first(std::min<std::size_t>(rest.size(), kFrameSize)),
                           stream.location, frame));
}

Bytes Disk::frame_of(const Location& stream, std::string_view name, std::uint64_t frame,
                     std::size_t size) const {
  const FramePlace place = locate_frame(stream, name, frame * kFrameSize + size, frame);
  const std::string path = file_of({"", Buffer(0), stream});
  Bytes content(size);
  EXPECT_OK(read_frame({os::Descriptor(::open(path.c_str(), O_RDONLY)), path}, place, content));
  return content;
}

bool Disk::comes_about(const std::function<bool()>& condition) {
  return testing::eventually([&] {
    store->poll();
    return condition();
  });
}

Status Disk::verify(const Block& block) const {
  return CopyVerifier(setup.directories, setup.options.sub_directories)
      .verify(block.location, block.name, block.content.bytes().size(), kPackSize);
}

void Disk::release(std::span<const Block> blocks) {
  for (const Block& block : blocks) store->release(block.location);
  store->poll();
}

bool Disk::all_is_given_back() {
  return comes_about([&] { return store->stats().used_bytes == 0 && files().empty(); });
}

std::vector<std::filesystem::path> Disk::files() const {
  return testing::spill_files(scratch.path());
}

std::filesystem::path Disk::file_of(const Block& block) const {
  for (const auto& path : files()) {
    if (path.filename() == "spill_" + std::to_string(block.location.file)) return path;
  }
  return {};
}

std::uint64_t Disk::allocated_bytes() const { return testing::disk_use(scratch.path()); }

void OnEachBackend::SetUp() {
  if (GetParam() == Backend::kUring) {
    if (const Status ring = probe_io_uring(); !ring) GTEST_SKIP() << ring.message();
  }
  ASSERT_OK(open());
}

std::string backend_name(const ::testing::TestParamInfo<Backend>& info) {
  return info.param == Backend::kUring ? "uring" : "threads";
}

}  // namespace spillway::iouring
