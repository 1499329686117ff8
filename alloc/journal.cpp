#include "alloc/journal.hpp"

namespace spillway::alloc {
namespace {

constexpr std::uint64_t kCommitted = std::uint64_t{1} << 63U;
constexpr unsigned kRedoCountShift = 32;

template <typename T>
void store_as(std::intptr_t address, std::uint64_t value) {
  reinterpret_cast<std::atomic<T>*>(address)->store(static_cast<T>(value),
                                                    std::memory_order_release);
}

void apply(Journal& journal, const Journal::Record& record) {
  const std::intptr_t address = reinterpret_cast<std::intptr_t>(&journal) + (record.target >> 2);
  switch (record.target & 3) {
    case 3:
      store_as<std::uint64_t>(address, record.value);
      break;
    case 2:
      store_as<std::uint32_t>(address, record.value);
      break;
    case 1:
      store_as<std::uint16_t>(address, record.value);
      break;
    default:
      store_as<std::uint8_t>(address, record.value);
  }
  crash_point();
}

// Progress follows each store, so a second recovery repeats at most the last one, and a reader
// never sees a word go back to an earlier value.
void finish_redo(Journal& journal, std::uint64_t progress) {
  const auto count = static_cast<std::uint16_t>(progress >> kRedoCountShift);
  for (auto done = static_cast<std::uint16_t>(progress); done < count; ++done) {
    apply(journal, journal.redo[done]);
    journal.progress.store(++progress, std::memory_order_release);
  }
  journal.progress.store(0, std::memory_order_release);
  // The next transaction's records must not be written while these still count.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

void Journal::recover() {
  std::uint64_t left = progress.load(std::memory_order_acquire);
  if ((left & kCommitted) != 0) return finish_redo(*this, left);
  while (left != 0) {
    apply(*this, undo[--left]);
    progress.store(left, std::memory_order_release);
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

[[gnu::flatten]] void Transaction::commit_and_publish() {
  const std::uint64_t progress = kCommitted | (redo_count_ << kRedoCountShift);
  journal_->progress.store(progress, std::memory_order_release);
  crash_point();
  finish_redo(*journal_, progress);
  undo_count_ = 0;
  redo_count_ = 0;
}

}  // namespace spillway::alloc
