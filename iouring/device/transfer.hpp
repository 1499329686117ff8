#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "iouring/device/device.hpp"
#include "iouring/format/location.hpp"
#include "iouring/format/page.hpp"

namespace spillway::iouring {

// One write of whole pages of a file. It has a private image of them, through which everything
// passes but the large, aligned stretches of the caller's memory: those the device reads in place.
// Positions are offsets in the file, and pieces are added in rising order.
class Transfer {
 public:
  // A frame with its header, or sixteen blocks of 64 KiB with theirs.
  static constexpr std::uint64_t kCapacity = kFrameSize + 17 * kPage;

  std::uint64_t begin() const { return begin_; }
  // Of the last piece.
  std::uint64_t end() const { return end_; }
  std::uint64_t size() const { return round_up(end_, kPage) - begin_; }

  // Gaps are filled with zeros. Lent bytes must last until the transfer has ended.
  void copy_in(std::uint64_t at, std::span<const std::byte> bytes);
  void lend(std::uint64_t at, std::span<const std::byte> bytes);

  // The errno that ended it, or 0.
  int error() const { return error_; }

 private:
  friend class TransferPool;

  struct InPlace {
    std::uint64_t at;
    std::span<const std::byte> bytes;
  };

  void reset(int fd, std::uint64_t first_byte);
  std::byte* image(std::uint64_t at) const { return image_ + (at - begin_); }
  // For what is still to do.
  Device::Request request(std::uint32_t tag);
  // False if another request is needed.
  bool advance(std::int64_t result);

  std::byte* image_ = nullptr;
  int fd_ = -1;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t reached_ = 0;
  int fruitless_attempts_ = 0;
  int error_ = 0;
  std::vector<InPlace> in_place_;
  std::vector<iovec> buffers_;
};

// Runs a bounded number of transfers to their end, through short counts, EINTR and EAGAIN.
class TransferPool {
 public:
  using Ended = std::function<void(const Transfer&)>;

  explicit TransferPool(std::unique_ptr<Device> device);

  bool has_room() const { return !idle_.empty(); }
  // Needs room. Fill the transfer, then start() it before preparing another.
  Transfer& prepare(int fd, std::uint64_t first_byte);
  void start(Ended ended);

  // Calls `ended` for each transfer that has.
  void reap();
  void submit();

  Device& device() const { return *device_; }
  std::uint64_t bytes_being_written() const { return bytes_being_written_; }
  std::uint64_t write_submissions() const { return write_submissions_; }
  std::uint64_t ended_writes() const { return ended_writes_; }

 private:
  struct Tagged {
    Transfer transfer;
    Ended ended;
  };
  // On huge pages, which the kernel pins and hands to the device in far fewer pieces.
  struct alignas(2 * kMiB) Images {
    std::array<std::array<std::byte, Transfer::kCapacity>, Device::kMaxRequests> of_tag;
  };

  // Left untouched, so only the pages that get used take memory.
  std::unique_ptr<Images> images_ = std::make_unique_for_overwrite<Images>();
  std::array<Tagged, Device::kMaxRequests> by_tag_;
  std::vector<std::uint32_t> idle_;
  std::vector<Device::Request> batch_;
  std::vector<Device::Completion> completions_;
  std::uint64_t bytes_being_written_ = 0;
  std::uint64_t write_submissions_ = 0;
  std::uint64_t ended_writes_ = 0;
  std::unique_ptr<Device> device_;  // Last: its destructor waits for I/O on the images.
};

}  // namespace spillway::iouring
