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

// One write of whole pages of a file, or one read of whole sectors. It has a private image of them,
// through which everything passes but the large, aligned stretches of the caller's memory: those
// the device reaches in place. Positions are offsets in the file, and pieces are added in rising
// order.
class Transfer {
 public:
  // A frame with its header, or sixteen blocks of 64 KiB with theirs.
  static constexpr std::uint64_t kCapacity = kFrameSize + 17 * kPage;
  static constexpr std::uint64_t kSmallCapacity = 32 * kKiB;

  std::uint64_t begin() const { return begin_; }
  // Of the last piece.
  std::uint64_t end() const { return end_; }
  std::uint64_t size() const { return round_up(end_, unit_) - begin_; }

  // For a write. Gaps are filled with zeros. Lent bytes must last until the transfer has ended.
  void copy_in(std::uint64_t at, std::span<const std::byte> bytes);
  void lend(std::uint64_t at, std::span<const std::byte> bytes);

  // For a read. Once it has ended, deliver() completes a piece and counts what the file had of it.
  void expect(std::uint64_t at, std::span<std::byte> into);
  std::size_t deliver(std::uint64_t at, std::span<std::byte> into) const;
  // What the file had of a range that lies outside every piece.
  std::span<const std::byte> received(std::uint64_t at, std::size_t size) const;

  // The errno that ended it, or 0. A read that meets the end of the file has none.
  int error() const { return error_; }

 private:
  friend class TransferPool;

  struct InPlace {
    std::uint64_t at;
    std::byte* memory;
    std::size_t size;
  };

  void reset(int fd, std::uint64_t first_byte);
  std::byte* image(std::uint64_t at) const { return image_ + (at - begin_); }
  std::size_t available(std::uint64_t at, std::size_t size) const;
  InPlace in_place_part(std::uint64_t at, std::span<const std::byte> bytes) const;
  // For what is still to do.
  Device::Request request(std::uint32_t tag, Device::Op op);
  // False if another request is needed.
  bool advance(Device::Op op, std::int64_t result);

  std::byte* image_ = nullptr;
  std::uint64_t unit_ = kPage;
  int fd_ = -1;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t reached_ = 0;
  int fruitless_attempts_ = 0;
  int error_ = 0;
  std::vector<InPlace> in_place_;
  std::vector<iovec> buffers_;
};

// Runs a bounded number of transfers to their end, through short counts, EINTR and EAGAIN. Reads
// and writes have separate places, so neither can starve the other.
class TransferPool {
 public:
  using Ended = std::function<void(const Transfer&)>;

  // Small reads have many places, as only depth makes them fast.
  enum class Kind : std::uint8_t { kWrite, kRead, kSmallRead };

  // Reads are aligned to `read_unit`, which divides a page.
  TransferPool(std::unique_ptr<Device> device, std::uint64_t read_unit);

  bool has_room(Kind kind) const { return !idle(kind).empty(); }
  // Needs room. Fill the transfer, then start() it before preparing another.
  Transfer& prepare(Kind kind, int fd, std::uint64_t first_byte);
  void start(Kind kind, Ended ended);

  // Calls `ended` for each transfer that has.
  void reap();
  void submit();

  const Device& device() const { return *device_; }
  std::uint64_t bytes_being_written() const { return bytes_being_written_; }
  std::uint64_t write_submissions() const { return write_submissions_; }
  std::uint64_t ended_transfers() const { return ended_transfers_; }
  std::uint64_t ended_writes() const { return ended_writes_; }

 private:
  static constexpr std::uint32_t kLargeSlots = 32;

  struct Slot {
    Kind kind;
    Transfer transfer;
    Ended ended;

    Device::Op op() const { return kind == Kind::kWrite ? Device::Op::kWrite : Device::Op::kRead; }
  };
  // On huge pages, which the kernel pins and hands to the device in far fewer pieces.
  struct alignas(2 * kMiB) Images {
    std::array<std::array<std::byte, Transfer::kSmallCapacity>, Device::kMaxRequests - kLargeSlots>
        small;
    std::array<std::array<std::byte, Transfer::kCapacity>, kLargeSlots> large;
  };
  using Tags = std::vector<std::uint32_t>;

  Tags& idle(Kind kind) { return idle_[static_cast<std::size_t>(kind)]; }
  const Tags& idle(Kind kind) const { return idle_[static_cast<std::size_t>(kind)]; }

  // Left untouched, so only the pages that get used take memory.
  std::unique_ptr<Images> images_ = std::make_unique_for_overwrite<Images>();
  std::vector<Slot> slots_;
  std::array<Tags, 3> idle_;
  std::vector<Device::Request> batch_;
  std::vector<Device::Completion> completions_;
  std::uint64_t bytes_being_written_ = 0;
  std::uint64_t write_submissions_ = 0;
  std::uint64_t ended_transfers_ = 0;
  std::uint64_t ended_writes_ = 0;
  std::unique_ptr<Device> device_;  // Last: its destructor waits for I/O on the images.
};

}  // namespace spillway::iouring
