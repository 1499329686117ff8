// The plain way to spill: a buffered file for each block, over 64 directories as in Spark, and one
// sync at the end. Prints MiB/s.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "bench/peers/driver.hpp"

namespace spillway::bench {
namespace {

constexpr BlockId kDirectories = 64;

void require(bool done, const std::string& path) {
  if (!done) fail(Code::kIo, "cannot write or read " + path + ": " + std::strerror(errno));
}

std::string path_of(BlockId id) {
  return std::to_string(id % kDirectories).append("/").append(Name(id).text());
}

void write_block(BlockId id, std::span<const std::byte> bytes) {
  const std::string path = path_of(id);
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  require(fd >= 0 && write(fd, bytes.data(), bytes.size()) == std::ssize(bytes), path);
  require(close(fd) == 0, path);
}

void read_block(BlockId id, std::span<std::byte> bytes) {
  const std::string path = path_of(id);
  const int fd = open(path.c_str(), O_RDONLY);
  require(fd >= 0 && read(fd, bytes.data(), bytes.size()) == std::ssize(bytes), path);
  close(fd);
}

double measure_files(std::size_t block_size, std::uint64_t total) {
  const std::uint64_t blocks = total / block_size;
  Payload payload(block_size, 4 * kMiB);
  for (BlockId i = 0; i < kDirectories; ++i) std::filesystem::create_directory(std::to_string(i));
  const int here = open(".", O_RDONLY | O_DIRECTORY);
  require(syncfs(here) == 0, ".");

  const auto begin = Clock::now();
  for (BlockId id = 0; id < blocks; ++id) write_block(id, payload.of(id, block_size));
  require(syncfs(here) == 0, ".");
  const Duration elapsed = Clock::now() - begin;

  std::vector<std::byte> found(block_size);
  for (BlockId id = 0; id < blocks; ++id) {
    read_block(id, found);
    payload.verify(id, block_size, found);
  }
  close(here);
  return mib_per_second(blocks * block_size, elapsed);
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  namespace bench = spillway::bench;
  return bench::print_figure([&] {
    if (argc != 4) bench::fail(spillway::Code::kInvalidArgument, "arguments: DIR BLOCK_SIZE TOTAL");
    std::filesystem::current_path(argv[1]);
    return bench::measure_files(std::stoull(argv[2]), std::stoull(argv[3]));
  });
}
