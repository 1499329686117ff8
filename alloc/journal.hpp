#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <type_traits>

// A put logs some twenty words, and a call for each would cost as much as the logging.
#ifdef __OPTIMIZE__
#define SPILLWAY_HOT_INLINE [[gnu::always_inline]]
#else
#define SPILLWAY_HOT_INLINE
#endif

namespace spillway::store {
class Locked;
class Turn;
}  // namespace spillway::store
namespace spillway::testing {
struct Tamper;
}

namespace spillway::alloc {

#ifdef SPILLWAY_CRASH_POINTS
// Tests die here, or run a rival here to force an interleaving.
inline thread_local void (*crash_point_hook)() = nullptr;
inline void crash_point() {
  if (crash_point_hook != nullptr) crash_point_hook();
}
#else
inline void crash_point() {}
#endif

// A word that changes only inside a transaction, so that a dead writer's changes roll back. It is
// atomic only so that reports may read it without the lock.
template <typename T>
class Logged {
 public:
  T get() const { return value_.load(std::memory_order_relaxed); }
  operator T() const { return get(); }

 private:
  friend class Transaction;
  static_assert(std::atomic<T>::is_always_lock_free, "a fallback lock is per process");
  std::atomic<T> value_;
};

// A word outside the transactions: any value that a kill leaves in it costs only time.
template <typename T>
class Hint {
 public:
  T get() const { return value_.load(std::memory_order_relaxed); }
  operator T() const { return get(); }
  Hint& operator=(T value) {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }

 private:
  std::atomic<T> value_;
};

// What the lock's holder has done so far, kept in shared memory for whoever takes over.
struct Journal {
  // The longest transaction sets 32 rows aside for a stash.
  static constexpr std::size_t kMaxUndo = 256;
  static constexpr std::size_t kMaxRedo = 16;
  static constexpr std::uint64_t kCommitted = std::uint64_t{1} << 63U;
  static constexpr unsigned kRedoCountShift = 32;

  // Eight bytes, which are stored only if that makes them greater.
  static constexpr std::int64_t kRising = 1;

  struct Record {
    // Four times the distance from the journal, plus log2 of the width, or kRising.
    std::int64_t target;
    std::uint64_t value;
  };

  // Before the commit, the count of undo records. After it, kCommitted with the count of redo
  // records and how many of them are done. One word, so that the commit is one store.
  std::atomic<std::uint64_t> progress;
  Hint<std::uint64_t> commits;  // Tells one who unlocked for a while whether anything changed.
  std::array<Record, kMaxRedo> redo;
  std::array<Record, kMaxUndo> undo;

  // Rolls back or finishes a dead holder's transaction. It may itself be killed and run again.
  void recover();

 private:
  friend class Transaction;

  void apply(const Record& record) {
    const std::intptr_t address = reinterpret_cast<std::intptr_t>(this) + (record.target >> 2);
    const auto store = [&]<typename T>(T value) {
      reinterpret_cast<std::atomic<T>*>(address)->store(value, std::memory_order_release);
    };
    if ((record.target & 3) == 3) {
      store(record.value);
    } else if ((record.target & 3) == kRising) {
      if (*reinterpret_cast<std::atomic<std::uint64_t>*>(address) < record.value)
        store(record.value);
    } else if ((record.target & 3) == 2) {
      store(static_cast<std::uint32_t>(record.value));
    } else {
      store(static_cast<std::uint8_t>(record.value));
    }
    crash_point();
  }

  // Progress follows each store, so a second recovery repeats at most the last one, and a reader
  // never sees a word go back to an earlier value.
  void finish_redo(std::uint64_t so_far) {
    const auto count = static_cast<std::uint16_t>(so_far >> kRedoCountShift);
    for (auto done = static_cast<std::uint16_t>(so_far); done < count; ++done) {
      apply(redo[done]);
      progress.store(++so_far, std::memory_order_release);
    }
  }

  void close() {
    progress.store(0, std::memory_order_release);
    // The next transaction's records must not be written while these still count.
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
};

// A run of changes that a kill leaves either undone or complete. After commit() it begins the next.
//
// The kernel drains a killed process's stores, so only the compiler could reorder them: each
// release store below keeps the record it announces ahead of it.
class Transaction {
 public:
  // For a record that nothing refers to yet, and that a rollback would abandon.
  template <typename T>
  SPILLWAY_HOT_INLINE void init(Logged<T>& field, std::type_identity_t<T> value) {
    field.value_.store(value, std::memory_order_relaxed);
  }
  template <typename T>
  SPILLWAY_HOT_INLINE void set(Logged<T>& field, std::type_identity_t<T> value) {
    const T old = field.get();
    if (old != value) change(field, old, value);
  }
  // For a word that is also changed outside transactions, while nobody else can.
  template <typename T>
  void set(std::atomic<T>& word, std::type_identity_t<T> value) {
    log_undo(record(word, word.load(std::memory_order_relaxed)));
    word.store(value, std::memory_order_release);
    crash_point();
  }
  template <typename T>
  SPILLWAY_HOT_INLINE void add(Logged<T>& field, std::type_identity_t<T> amount) {
    const T old = field.get();
    if (amount != 0) change(field, old, static_cast<T>(old + amount));
  }
  template <typename T>
  SPILLWAY_HOT_INLINE void subtract(Logged<T>& field, std::type_identity_t<T> amount) {
    add(field, -amount);
  }

  // Stores to a word that lock-free readers follow, but only after the commit, in call order.
  template <typename T>
  void publish(std::atomic<T>& word, std::type_identity_t<T> value) {
    if (redo_count_ == Journal::kMaxRedo) std::abort();
    journal_->redo[redo_count_++] = record(word, value);
  }
  // The same for a word that only rises, and that others may raise further as soon as they see it.
  // A recovery that repeats the store then leaves it alone.
  void publish_rising(std::atomic<std::uint64_t>& word, std::uint64_t value) {
    publish(word, value);
    journal_->redo[redo_count_ - 1].target += Journal::kRising - 3;
  }
  // What `word` will hold after the commit.
  template <typename T>
  T pending(const std::atomic<T>& word) const {
    const std::int64_t target = record(word, T{}).target;
    for (std::size_t i = redo_count_; i-- > 0;) {
      if (journal_->redo[i].target >> 2 == target >> 2)
        return static_cast<T>(journal_->redo[i].value);
    }
    return word.load(std::memory_order_relaxed);
  }
  // Stores `now` at once, for readers to see. A rollback stores `on_rollback`, not the old value,
  // so that a generation in the word only rises.
  void announce(std::atomic<std::uint64_t>& word, std::uint64_t now, std::uint64_t on_rollback) {
    log_undo(record(word, on_rollback));
    word.store(now);
    crash_point();
  }

  void commit() {
    journal_->commits = journal_->commits + 1;
    if (redo_count_ != 0) {
      const std::uint64_t progress = Journal::kCommitted | redo_count_ << Journal::kRedoCountShift;
      journal_->progress.store(progress, std::memory_order_release);
      crash_point();
      journal_->finish_redo(progress);
      redo_count_ = 0;
    }
    journal_->close();
    crash_point();
  }
  bool open() const {
    return journal_->progress.load(std::memory_order_relaxed) != 0 || redo_count_ != 0;
  }

 private:
  // Only a transaction writes a logged word, and only the store's lock and a stash have one.
  friend class store::Locked;
  friend class store::Turn;
  friend struct testing::Tamper;
  explicit Transaction(Journal& journal)
      : journal_(&journal), origin_(reinterpret_cast<std::uintptr_t>(&journal) * 4) {}

  template <typename T>
  Journal::Record record(const std::atomic<T>& word, T value) const {
    static_assert(sizeof(T) != 2, "apply() knows widths of 1, 4 and 8");
    const std::uintptr_t target = reinterpret_cast<std::uintptr_t>(&word) * 4 - origin_;
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    return {static_cast<std::int64_t>(target) + std::countr_zero(sizeof(T)), bits};
  }
  template <typename T>
  SPILLWAY_HOT_INLINE void change(Logged<T>& field, T old, T value) {
    log_undo(record(field.value_, old));
    field.value_.store(value, std::memory_order_release);
    crash_point();
  }
  SPILLWAY_HOT_INLINE void log_undo(Journal::Record entry) {
    const std::uint64_t count = journal_->progress.load(std::memory_order_relaxed);
    assert(count < Journal::kMaxUndo);
    journal_->undo[count] = entry;
    journal_->progress.store(count + 1, std::memory_order_release);
  }

  Journal* journal_;
  std::uintptr_t origin_;  // Of targets.
  std::size_t redo_count_ = 0;
};

}  // namespace spillway::alloc
