// A damaged segment, of any released layout, is upgraded or refused.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "shm/coordinator/startup/store_file.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/segment/layout/version.hpp"
#include "shm/upgrade/migration.hpp"
#include "tests/fuzz/require.hpp"

namespace {

using namespace spillway;
using segment::ShmFile;

constexpr off_t kLine = 64;
using Line = std::array<char, kLine>;

template <typename Visit>
void for_each_line_in_use(int fd, Visit visit) {
  for (off_t at = 0; (at = ::lseek(fd, at, SEEK_DATA)) >= 0;) {
    for (const off_t end = ::lseek(fd, at, SEEK_HOLE); at < end; at += kLine) {
      Line line{};
      require(::pread(fd, line.data(), kLine, at) > 0);
      if (line != Line{}) visit(at, line);
    }
  }
}

// It has no name, so no crash leaves it behind.
ShmFile copy_of(const char* fixture_path) {
  const ShmFile named =
      ShmFile::open_or_create({::geteuid(), "fuzz-" + std::to_string(::getpid())}).value();
  named.unlink().throw_if_error();
  ShmFile file = named.create_successor().value();
  const os::Descriptor fixture(::open(fixture_path, O_RDONLY | O_CLOEXEC));
  require(::ftruncate(file.fd(), ::lseek(fixture.get(), 0, SEEK_END)) == 0);
  for_each_line_in_use(fixture.get(), [&](off_t at, const Line& line) {
    require(::pwrite(file.fd(), line.data(), kLine, at) == kLine);
  });
  return file;
}

// Copying is slow, so most inputs are only read.
std::optional<ShmFile> upgrade_from(const ShmFile& file, std::uint32_t layout, bool copies) {
  auto old = upgrade::OldStore::open(file, layout);
  if (!accepted(old)) return std::nullopt;
  const auto inventory = old->take_inventory();
  if (!accepted(inventory)) return std::nullopt;
  if (upgrade::bytes_to_migrate(*old, *inventory, old->shape()) > 64 * kMiB || !copies)
    return std::nullopt;

  segment::Shape shape = old->shape();
  shape.shared_with = -1;
  const auto copy = coordinator::create_segment(file.create_successor().value(), shape, "id", {});
  if (!accepted(copy) ||
      !accepted(upgrade::migrate(*old, *inventory, **copy, [](double) { return Status(); }))) {
    return std::nullopt;
  }
  return (*copy)->file;
}

class Specimen {
 public:
  Specimen(ShmFile file, std::uint32_t layout) : file_(std::move(file)), layout_(layout) {
    const auto blocks = upgrade::OldStore::open(file_, layout)->description.blocks;
    for_each_line_in_use(file_.fd(), [&](off_t at, const Line&) {
      if (std::cmp_less(at, blocks.pools_start) || std::cmp_greater_equal(at, blocks.pools_end))
        metadata_.push_back(at);
    });
  }

  // Each four bytes of `damage` choose a line of the metadata, a byte in it, and the bits to flip.
  std::optional<ShmFile> upgrade_with(std::span<const std::uint8_t> damage, bool copies) const {
    flip(damage);
    std::optional<ShmFile> upgraded = upgrade_from(file_, layout_, copies);
    flip(damage);
    return upgraded;
  }

 private:
  void flip(std::span<const std::uint8_t> damage) const {
    for (; damage.size() >= 4; damage = damage.subspan(4)) {
      const off_t at =
          metadata_[(damage[0] * 256U + damage[1]) % metadata_.size()] + damage[2] % kLine;
      std::uint8_t byte = 0;
      require(::pread(file_.fd(), &byte, 1, at) == 1);
      byte ^= damage[3];
      require(::pwrite(file_.fd(), &byte, 1, at) == 1);
    }
  }

  ShmFile file_;
  std::uint32_t layout_;
  std::vector<off_t> metadata_;
};

Specimen upgraded(const Specimen& old) {
  std::optional<ShmFile> file = old.upgrade_with({}, true);
  if (!file) std::abort();
  return {std::move(*file), segment::kLayoutVersion};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Specimen first(copy_of(SPILLWAY_FIXTURES "/layout_1/segment"), 1);
  static const Specimen second(copy_of(SPILLWAY_FIXTURES "/layout_2/segment"), 2);
  static const Specimen todays = upgraded(first);
  static const std::array specimens{&first, &todays, &second, &second};
  if (size != 0)
    specimens[data[0] % specimens.size()]->upgrade_with({data + 1, size - 1}, data[0] >= 192);
  return 0;
}
