#pragma once

#include <memory>
#include <utility>

#include "shm/client/write/disk_writer.hpp"

namespace spillway::detail {

// Writes a claimed block that has no room in its pool in private memory, and to disk when sealed.
class PrivateWriter {
 public:
  PrivateWriter(NameClaim& claim, std::unique_ptr<PrivateBuffer> buffer)
      : claim_(claim), buffer_(std::move(buffer)), size_(buffer_->bytes().size()) {}

  void resize(std::uint64_t size) { size_ = size; }
  std::uint64_t size() const { return size_; }
  std::span<std::byte> bytes() const { return buffer_->bytes().first(size_); }

  [[gnu::noinline]] Status seal() {
    Status sealed = write_and_seal();
    if (sealed) buffer_.reset();
    return sealed;
  }
  // It is in hand, so there is no need to read it back.
  Result<View> seal_to_view() {
    if (Status sealed = write_and_seal(); !sealed) return sealed;
    return view_of_copy(std::move(buffer_), size_, claim_.type);
  }

 private:
  Status write_and_seal() {
    if (Status written = write_block_to_disk(claim_, bytes()); !written) return written;
    return claim_.seal(size_);
  }

  NameClaim& claim_;
  std::unique_ptr<PrivateBuffer> buffer_;
  std::uint64_t size_;
};

}  // namespace spillway::detail
