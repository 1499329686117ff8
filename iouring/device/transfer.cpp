#include "iouring/device/transfer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "iouring/format/page.hpp"

namespace spillway::iouring {
namespace {

// Below this, a copy is cheaper than two more entries in the buffer list.
constexpr std::size_t kMinInPlace = 32 * kKiB;
constexpr int kMaxFruitlessAttempts = 100;

void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (size > 0) std::memcpy(to, from, size);
}

}  // namespace

void Transfer::reset(int fd, std::uint64_t first_byte) {
  fd_ = fd;
  begin_ = end_ = reached_ = round_down(first_byte, unit_);
  fruitless_attempts_ = error_ = 0;
  in_place_.clear();
}

Transfer::InPlace Transfer::in_place_part(std::uint64_t at,
                                          std::span<const std::byte> bytes) const {
  // The device only reads from the memory of a write.
  auto* memory = const_cast<std::byte*>(bytes.data());
  const bool in_phase = (reinterpret_cast<std::uintptr_t>(memory) - at) % unit_ == 0;
  if (!in_phase || bytes.size() < kMinInPlace) return {at, memory, 0};
  const std::uint64_t head = round_up(at, unit_) - at;
  return {at + head, memory + head, round_down(bytes.size() - head, unit_)};
}

void Transfer::copy_in(std::uint64_t at, std::span<const std::byte> bytes) {
  std::memset(image(end_), 0, at - end_);
  copy_bytes(image(at), bytes.data(), bytes.size());
  end_ = at + bytes.size();
}

void Transfer::lend(std::uint64_t at, std::span<const std::byte> bytes) {
  const InPlace part = in_place_part(at, bytes);
  copy_in(at, bytes.first(part.at - at));
  if (part.size > 0) in_place_.push_back(part);
  end_ += part.size;
  copy_in(end_, bytes.subspan(end_ - at));
}

void Transfer::expect(std::uint64_t at, std::span<std::byte> into) {
  if (const InPlace part = in_place_part(at, into); part.size > 0) in_place_.push_back(part);
  end_ = at + into.size();
}

std::size_t Transfer::available(std::uint64_t at, std::size_t size) const {
  return std::clamp(reached_, at, at + size) - at;
}

std::size_t Transfer::deliver(std::uint64_t at, std::span<std::byte> into) const {
  const InPlace part = in_place_part(at, into);
  const std::size_t head = part.at - at;
  const std::size_t tail = head + part.size;
  copy_bytes(into.data(), image(at), available(at, head));
  copy_bytes(into.data() + tail, image(at + tail), available(at + tail, into.size() - tail));
  return available(at, into.size());
}

std::span<const std::byte> Transfer::received(std::uint64_t at, std::size_t size) const {
  return {image(at), available(at, size)};
}

Device::Request Transfer::request(std::uint32_t tag, Device::Op op) {
  // Direct I/O cannot resume in the middle of a unit.
  const std::uint64_t resume = round_down(reached_, unit_);
  buffers_.clear();
  std::uint64_t at = begin_;
  const auto append = [&](std::byte* memory, std::uint64_t size) {
    const std::uint64_t done = std::clamp(resume, at, at + size) - at;
    if (done < size) buffers_.push_back({memory + done, size - done});
    at += size;
  };
  for (const InPlace& part : in_place_) {
    append(image(at), part.at - at);
    append(part.memory, part.size);
  }
  append(image(at), begin_ + size() - at);
  return {tag, op, fd_, resume, buffers_};
}

bool Transfer::advance(Device::Op op, std::int64_t result) {
  const bool is_read = op == Device::Op::kRead;
  if (result < 0) {
    const bool transient = result == -EINTR || result == -EAGAIN;
    if (transient && ++fruitless_attempts_ < kMaxFruitlessAttempts) return false;
    error_ = static_cast<int>(-result);
    return true;
  }
  const std::uint64_t now = round_down(reached_, unit_) + static_cast<std::uint64_t>(result);
  if (now > reached_) {
    reached_ = now;
    fruitless_attempts_ = 0;
    return reached_ >= (is_read ? end_ : begin_ + size());
  }
  // A file that ends inside a unit gives the same short count again and again, never 0.
  if ((result > 0 || !is_read) && ++fruitless_attempts_ < kMaxFruitlessAttempts) return false;
  if (!is_read) error_ = EIO;
  return true;
}

TransferPool::TransferPool(std::unique_ptr<Device> device, std::uint64_t read_unit)
    : device_(std::move(device)) {
  ::madvise(images_.get(), sizeof(Images), MADV_HUGEPAGE);
  for (std::uint32_t tag = 0; tag < Device::kMaxRequests; ++tag) {
    const bool large = tag < kLargeSlots;
    const Kind large_kind = tag < kLargeSlots / 2 ? Kind::kRead : Kind::kWrite;
    Slot& slot = slots_.emplace_back(Slot{large ? large_kind : Kind::kSmallRead, {}, {}});
    slot.transfer.image_ =
        large ? images_->large[tag].data() : images_->small[tag - kLargeSlots].data();
    if (slot.kind != Kind::kWrite) slot.transfer.unit_ = read_unit;
    idle(slot.kind).push_back(tag);
  }
}

Transfer& TransferPool::prepare(Kind kind, int fd, std::uint64_t first_byte) {
  Transfer& transfer = slots_[idle(kind).back()].transfer;
  transfer.reset(fd, first_byte);
  return transfer;
}

void TransferPool::start(Kind kind, Ended ended) {
  const std::uint32_t tag = idle(kind).back();
  idle(kind).pop_back();
  Slot& slot = slots_[tag];
  slot.ended = std::move(ended);
  if (kind == Kind::kWrite) {
    slot.transfer.copy_in(round_up(slot.transfer.end(), kPage), {});
    bytes_being_written_ += slot.transfer.size();
  }
  batch_.push_back(slot.transfer.request(tag, slot.op()));
}

void TransferPool::reap() {
  completions_.clear();
  device_->reap(completions_);
  for (const auto& [tag, result] : completions_) {
    Slot& slot = slots_[tag];
    if (!slot.transfer.advance(slot.op(), result)) {
      batch_.push_back(slot.transfer.request(tag, slot.op()));
      continue;
    }
    if (slot.kind == Kind::kWrite) {
      bytes_being_written_ -= slot.transfer.size();
      ++ended_writes_;
    }
    ++ended_transfers_;
    std::exchange(slot.ended, {})(slot.transfer);
    idle(slot.kind).push_back(tag);
  }
}

void TransferPool::submit() {
  if (batch_.empty()) return;
  const auto is_write = [](const auto& request) { return request.op == Device::Op::kWrite; };
  if (std::any_of(batch_.begin(), batch_.end(), is_write)) ++write_submissions_;
  device_->submit(batch_);
  batch_.clear();
}

}  // namespace spillway::iouring
