#include "shm/client/write/draft.hpp"

#include <fmt/format.h>

namespace spillway::detail {

Status Draft::start_in_place(SessionLock& lock, std::uint64_t size) {
  auto& in_pool = std::get<PoolWriter>(writer_);
  const Result<bool> reserved = in_pool.reserve(lock, size);
  if (lock.held()) lock.release();
  if (!reserved) return reserved.status();
  if (*reserved) {
    in_pool.resize(size);
    return {};
  }
  if (Status allowed = claim.allow_private_memory(size); !allowed) return allowed;
  auto buffer = PrivateBuffer::map(*session_, size);
  if (buffer) writer_.emplace<PrivateWriter>(claim, std::move(*buffer));
  return buffer.status();
}

Status Draft::start_stream(SessionLock& lock, std::optional<std::uint64_t> expected_size) {
  const Result<bool> reserved = std::get<PoolWriter>(writer_).reserve(
      lock, expected_size.value_or(lock.segment.shape.unroll_threshold));
  if (lock.held()) lock.release();
  if (!reserved || *reserved) return reserved.status();
  Status fits = require_disk_for(claim, expected_size.value_or(0));
  if (fits) writer_.emplace<DiskWriter>(claim);
  return fits;
}

Status Draft::append(std::span<const std::byte> source) {
  if (Status status = claim.usable(); !status || source.empty()) return status;
  if (auto* in_pool = std::get_if<PoolWriter>(&writer_);
      in_pool != nullptr && !in_pool->has_room_for(source.size())) {
    Status grown = grow_or_go_to_disk(*in_pool, in_pool->size() + source.size());
    if (!grown) return grown;
  }
  if (auto* on_disk = std::get_if<DiskWriter>(&writer_)) return on_disk->append(source);
  return std::get<PoolWriter>(writer_).append(source);
}

Status Draft::grow_or_go_to_disk(PoolWriter& in_pool, std::uint64_t size) {
  const double wanted = std::min(static_cast<double>(size) * session_->segment.shape.unroll_growth,
                                 static_cast<double>(alloc::kMaxSize));
  SessionLock lock(*session_);
  if (Status status = lock.lock(); !status) return status;
  const Result<bool> reserved =
      in_pool.reserve(lock, std::max(size, static_cast<std::uint64_t>(wanted)));
  if (!reserved || *reserved) return reserved.status();
  lock.release();

  if (Status fits = require_disk_for(claim, size); !fits) return fits;
  DiskWriter on_disk(claim);
  Status taken = on_disk.take_over(in_pool.bytes());
  if (taken) writer_.emplace<DiskWriter>(std::move(on_disk));
  return taken;
}

Status Draft::shrink(std::uint64_t smaller) {
  if (Status status = claim.usable(); !status) return status;
  if (smaller > size()) {
    return {Code::kInvalidArgument,
            fmt::format("cannot shrink a block of {} bytes to {}", size(), smaller)};
  }
  if (auto* in_pool = std::get_if<PoolWriter>(&writer_)) in_pool->resize(smaller);
  if (auto* in_private = std::get_if<PrivateWriter>(&writer_)) in_private->resize(smaller);
  return {};
}

std::uint64_t Draft::size() const {
  return std::visit([](const auto& writer) { return writer.size(); }, writer_);
}

std::span<std::byte> Draft::bytes() const {
  if (claim.id() == kNil || session_->inherited()) return {};
  if (const auto* in_pool = std::get_if<PoolWriter>(&writer_)) return in_pool->bytes();
  if (const auto* in_private = std::get_if<PrivateWriter>(&writer_)) return in_private->bytes();
  return {};
}

Status Draft::seal() {
  if (Status status = claim.usable(); !status) return status;
  return std::visit([](auto& writer) { return writer.seal(); }, writer_);
}

Result<View> Draft::seal_to_view() {
  if (Status status = claim.usable(); !status) return status;
  return std::visit([](auto& writer) { return writer.seal_to_view(); }, writer_);
}

}  // namespace spillway::detail
