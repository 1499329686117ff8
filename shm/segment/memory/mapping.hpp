#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::segment {

// A multiple of every page size.
inline constexpr std::uint64_t kMappingStep = 64 * kKiB;

// A shared mapping that starts on a huge page boundary, without which huge pages go unused.
class Mapping {
 public:
  enum class Access : std::uint8_t { kReadOnly, kReadWrite };

  static Result<Mapping> map(int fd, std::uint64_t offset, std::uint64_t size, Access access);
  // Fails with kAlreadyExists if that address cannot be had.
  static Result<Mapping> map_at(std::byte* address, int fd, std::uint64_t offset,
                                std::uint64_t size, Access access);
  std::byte* data() const { return bytes_.get(); }

 private:
  static Result<Mapping> map_fixed(std::byte* address, int fd, std::uint64_t offset,
                                   std::uint64_t size, Access access, int flags);
  explicit Mapping(std::shared_ptr<std::byte> bytes) : bytes_(std::move(bytes)) {}

  std::shared_ptr<std::byte> bytes_;
};

// For a failed mmap: says so if a limit on address space is the cause.
Status mapping_failed(int error, std::uint64_t size);

}  // namespace spillway::segment
