#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "spillway/status.hpp"

namespace spillway::segment {

// A shared mapping that starts on a huge page boundary, without which huge pages go unused.
class Mapping {
 public:
  enum class Access : std::uint8_t { kReadOnly, kReadWrite };

  static Result<Mapping> map(int fd, std::uint64_t offset, std::uint64_t size, Access access);
  std::byte* data() const { return bytes_.get(); }

 private:
  explicit Mapping(std::shared_ptr<std::byte> bytes) : bytes_(std::move(bytes)) {}

  std::shared_ptr<std::byte> bytes_;
};

// For a failed mmap: says so if a limit on address space is the cause.
Status mapping_failed(int error, std::uint64_t size);

}  // namespace spillway::segment
