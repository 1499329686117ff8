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

}  // namespace

void Transfer::reset(int fd, std::uint64_t first_byte) {
  fd_ = fd;
  begin_ = end_ = reached_ = round_down(first_byte, kPage);
  fruitless_attempts_ = error_ = 0;
  in_place_.clear();
}

void Transfer::copy_in(std::uint64_t at, std::span<const std::byte> bytes) {
  std::memset(image(end_), 0, at - end_);
  std::copy_n(bytes.begin(), bytes.size(), image(at));
  end_ = at + bytes.size();
}

void Transfer::lend(std::uint64_t at, std::span<const std::byte> bytes) {
  const bool in_phase = (reinterpret_cast<std::uintptr_t>(bytes.data()) - at) % kPage == 0;
  if (!in_phase || bytes.size() < kMinInPlace) return copy_in(at, bytes);
  const std::uint64_t head = round_up(at, kPage) - at;
  copy_in(at, bytes.first(head));
  in_place_.push_back({end_, bytes.subspan(head, round_down(bytes.size() - head, kPage))});
  end_ += in_place_.back().bytes.size();
  copy_in(end_, bytes.subspan(end_ - at));
}

Device::Request Transfer::request(std::uint32_t tag) {
  // Direct I/O cannot resume in the middle of a page.
  const std::uint64_t resume = round_down(reached_, kPage);
  buffers_.clear();
  std::uint64_t at = begin_;
  const auto append = [&](const std::byte* memory, std::uint64_t size) {
    const std::uint64_t done = std::clamp(resume, at, at + size) - at;
    if (done < size) buffers_.push_back({const_cast<std::byte*>(memory) + done, size - done});
    at += size;
  };
  for (const InPlace& part : in_place_) {
    append(image(at), part.at - at);
    append(part.bytes.data(), part.bytes.size());
  }
  append(image(at), begin_ + size() - at);
  return {tag, fd_, resume, buffers_};
}

bool Transfer::advance(std::int64_t result) {
  if (result < 0 && result != -EINTR && result != -EAGAIN) {
    error_ = static_cast<int>(-result);
    return true;
  }
  const std::uint64_t now =
      round_down(reached_, kPage) + static_cast<std::uint64_t>(std::max<std::int64_t>(result, 0));
  if (now > reached_) {
    reached_ = now;
    fruitless_attempts_ = 0;
    return reached_ >= begin_ + size();
  }
  if (++fruitless_attempts_ < kMaxFruitlessAttempts) return false;
  error_ = result < 0 ? static_cast<int>(-result) : EIO;
  return true;
}

TransferPool::TransferPool(std::unique_ptr<Device> device) : device_(std::move(device)) {
  ::madvise(images_.get(), sizeof(Images), MADV_HUGEPAGE);
  for (std::uint32_t tag = 0; tag < Device::kMaxRequests; ++tag) {
    by_tag_[tag].transfer.image_ = images_->of_tag[tag].data();
    idle_.push_back(tag);
  }
}

Transfer& TransferPool::prepare(int fd, std::uint64_t first_byte) {
  Transfer& transfer = by_tag_[idle_.back()].transfer;
  transfer.reset(fd, first_byte);
  return transfer;
}

void TransferPool::start(Ended ended) {
  const std::uint32_t tag = idle_.back();
  idle_.pop_back();
  Tagged& tagged = by_tag_[tag];
  tagged.ended = std::move(ended);
  tagged.transfer.copy_in(round_up(tagged.transfer.end(), kPage), {});
  bytes_being_written_ += tagged.transfer.size();
  batch_.push_back(tagged.transfer.request(tag));
}

void TransferPool::reap() {
  completions_.clear();
  device_->reap(completions_);
  for (const auto& [tag, result] : completions_) {
    Tagged& tagged = by_tag_[tag];
    if (!tagged.transfer.advance(result)) {
      batch_.push_back(tagged.transfer.request(tag));
      continue;
    }
    bytes_being_written_ -= tagged.transfer.size();
    ++ended_writes_;
    std::exchange(tagged.ended, {})(tagged.transfer);
    idle_.push_back(tag);
  }
}

void TransferPool::submit() {
  if (batch_.empty()) return;
  ++write_submissions_;
  device_->submit(batch_);
  batch_.clear();
}

}  // namespace spillway::iouring
