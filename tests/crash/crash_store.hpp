#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "shm/segment/segment.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {

inline constexpr PutOptions kInMemory{.level = Level::kMemoryOnly};
inline constexpr std::int64_t kAbsent = -1;
inline constexpr int kKilled = 128 + 9;

// One that forked children share.
template <typename T>
std::shared_ptr<T> make_across_forks() {
  void* memory =
      ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {new (memory) T(), [](T* object) { ::munmap(object, sizeof(T)); }};
}

// Runs `hook` at each crash point of this thread. The points that it passes itself do not count.
void at_crash_points(std::function<void()> hook);
void die_at_point(int point);
[[noreturn]] void die();

// A block's size seeds its bytes, so the size tells the versions of a name apart.
Status put_sized(const Client& client, const std::string& name, std::uint64_t size,
                 const PutOptions& options = {});
// The size of a block whose bytes are right, or kAbsent.
std::int64_t verified_size(const Client& client, const std::string& name);

// For an empty pool that a test lays out by hand, with small blocks between large ones.
void place_in_order(const segment::Segment& segment);

// So small, and so quick to restart, that it can be checked after each of many deaths.
class CrashStore : public TestStore {
 public:
  static constexpr std::uint32_t kMaxBlocks = 16;

  static coordinator::StoreConfig small_and_quick(std::uint64_t pool_size,
                                                  std::uint32_t max_blocks = kMaxBlocks);
  explicit CrashStore(std::uint64_t pool_size, std::uint32_t max_blocks = kMaxBlocks);

  // Does a missing coordinator's part: ends a move and reaps the dead.
  void recover_by_hand() const;
  // Removes every block, and then nothing may be in use.
  ::testing::AssertionResult empties(const Client& client) const;

  const std::shared_ptr<segment::Segment> segment = segment::Segment::open(name()).value();
};

}  // namespace spillway::testing
