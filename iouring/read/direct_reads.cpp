#include "iouring/read/direct_reads.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

namespace spillway::iouring {
namespace {

// Destroying a context takes tens of milliseconds, so they are kept for the next batch.
std::array<std::atomic<aio_context_t>, 64> idle_contexts;

// A child inherits none.
[[maybe_unused]] const int forgotten_at_fork = ::pthread_atfork(nullptr, nullptr, [] {
  for (std::atomic<aio_context_t>& idle : idle_contexts) idle = 0;
});

aio_context_t take_context(std::size_t depth) {
  for (std::atomic<aio_context_t>& idle : idle_contexts) {
    if (const aio_context_t context = idle == 0 ? 0 : idle.exchange(0)) return context;
  }
  aio_context_t context = 0;
  return ::syscall(SYS_io_setup, depth, &context) == 0 ? context : 0;
}

void give_back_context(aio_context_t context) {
  for (std::atomic<aio_context_t>& idle : idle_contexts) {
    if (aio_context_t none = 0; idle.compare_exchange_strong(none, context)) return;
  }
  ::syscall(SYS_io_destroy, context);
}

}  // namespace

long await_events(aio_context_t context, std::span<io_event> events) {
  return ::syscall(SYS_io_getevents, context, 1L, events.size(), events.data(), nullptr);
}

std::unique_ptr<DirectReads> DirectReads::make(std::size_t capacity) {
  const aio_context_t context = take_context(kDepth);
  if (context == 0) return nullptr;
  void* memory =
      ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    give_back_context(context);
    return nullptr;
  }
  ::madvise(memory, capacity, MADV_HUGEPAGE);  // A request then has few segments.
  return std::unique_ptr<DirectReads>(
      new DirectReads(context, {static_cast<std::byte*>(memory), capacity}));
}

DirectReads::~DirectReads() {
  while (!empty()) pop();
  if (context_ != 0) give_back_context(context_);
  ::munmap(memory_.data(), memory_.size());
}

// The memory is used as a ring, in which no read wraps around.
std::optional<std::size_t> DirectReads::find_room(std::size_t size) const {
  if (reads_.size() == kDepth || context_ == 0) return std::nullopt;
  const std::size_t oldest = empty() ? memory_.size() : reads_.front().start;
  std::size_t start = empty() ? 0 : reads_.back().start + reads_.back().size;
  if (start > oldest) {
    if (start + size <= memory_.size()) return start;
    start = 0;
  }
  return start + size <= oldest ? std::optional(start) : std::nullopt;
}

void DirectReads::push(SharedFile file, std::uint64_t offset, std::size_t size) {
  const std::size_t start = find_room(size).value();
  iocb& request = unsubmitted_.emplace_back();
  request.aio_data = popped_ + reads_.size();
  request.aio_lio_opcode = IOCB_CMD_PREAD;
  request.aio_fildes = static_cast<std::uint32_t>(file->fd.get());
  request.aio_buf = reinterpret_cast<std::uintptr_t>(&memory_[start]);
  request.aio_nbytes = size;
  request.aio_offset = static_cast<std::int64_t>(offset);
  their_files_.push_back(std::move(file));
  reads_.push_back({start, size});
  // The disk sees none of a submission until the kernel has prepared all of it.
  if (unsubmitted_.size() == kSubmittedTogether || size >= kFrameSize / 2) submit();
}

void DirectReads::submit() {
  if (unsubmitted_.empty()) return;
  std::array<iocb*, kSubmittedTogether> requests{};
  std::ranges::transform(unsubmitted_, requests.begin(), [](iocb& request) { return &request; });
  const long taken = ::syscall(SYS_io_submit, context_, unsubmitted_.size(), requests.data());
  for (const iocb& refused : std::span(unsubmitted_).subspan(std::max(taken, 0L)))
    reads_[refused.aio_data - popped_].received = 0;
  unsubmitted_.clear();
  their_files_.clear();
}

void DirectReads::await_some() {
  std::array<io_event, kDepth> events;
  const long count = await_call(context_, events);
  if (count < 0 && errno != EINTR) {
    // As in a signal handler's child. Reads may still land, so no more use this memory.
    context_ = 0;
    for (Read& read : reads_) read.received = read.received.value_or(0);
  }
  for (const io_event& event : std::span(events).first(std::max(count, 0L)))
    reads_[event.data - popped_].received = std::max<std::int64_t>(event.res, 0);
}

std::span<const std::byte> DirectReads::front() {
  submit();
  while (!reads_.front().received) await_some();
  return memory_.subspan(reads_.front().start, *reads_.front().received);
}

void DirectReads::pop() {
  front();
  reads_.pop_front();
  ++popped_;
}

}  // namespace spillway::iouring
