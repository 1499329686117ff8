#pragma once

#include <string>
#include <vector>

#include "spillway/client.hpp"
#include "spillway/user_memory.hpp"

// What each fixture holds. It builds against release 0.1.0 and against today's code.
namespace spillway::testing::layout_1 {

struct Block {
  std::string name;
  std::size_t size;
  Level level;
  bool in_memory;
  bool on_disk;
  std::string group = {};
  TypeTag type = kRawBytes;
};

// In their order of use.
inline std::vector<Block> blocks() {
  return {{"spilled", 600000, Level::kMemoryAndDisk, false, true, "table"},
          {"two frames", 1200000, Level::kDiskOnly, false, true},
          {"small on disk", 100, Level::kDiskOnly2, false, true, "table", 77},
          {"empty on disk", 0, Level::kDiskOnly, false, true},
          {"rdd_7_0", 1000, Level::kMemoryOnly, true, false, "rdd_7"},
          {"restored", 100000, Level::kMemoryAndDiskSer, true, true},
          {"empty", 0, Level::kMemoryOnlySer, true, false},
          {std::string(32, 'a'), 1, Level::kMemoryOnly, true, false},
          {"slider", 300001, Level::kOffHeap, true, false},
          {std::string(32, 'a') + "b", 65, Level::kMemoryOnly2, true, false},
          {std::string(250, 'n') + "-last", 70000, Level::kMemoryAndDisk, true, false,
           std::string(255, 'g'), 0xfedcba9876543210},
          {"replaced", 500, Level::kMemoryOnly, true, false}};
}
inline constexpr std::size_t kReplacementSize = 700;
inline constexpr int kMisses = 3;

// They compress well, and their prime period shows a shift by any number of pages.
inline std::string bytes_of(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>((i + size) % 251);
  return bytes;
}

// For an on-heap pool of 1.5 MiB and an off-heap one. "slider" gets a hole on either side.
inline void fill(const Client& client) {
  const auto put = [&](const std::string& name, std::size_t size, const PutOptions& options) {
    client.put(name, bytes_of(size), options).throw_if_error();
  };
  const std::vector<Block> all = blocks();
  const auto put_those = [&](bool on_disk) {
    for (auto block = all.rbegin(); block != all.rend(); ++block) {
      if (block->on_disk != on_disk) continue;
      put(block->name, block->size,
          {.level = block->level, .group = block->group, .type = block->type});
    }
  };
  put_those(true);
  put("evictor", 1536 * kKiB, {.level = Level::kMemoryOnly});
  client.remove("evictor").throw_if_error();
  client.get("restored").status().throw_if_error();
  put("below", 64 * kKiB, {.level = Level::kOffHeap});
  put_those(false);
  put("above", 64 * kKiB, {.level = Level::kOffHeap});
  client.remove("below").throw_if_error();
  client.remove("above").throw_if_error();

  client.expect_blocks("table", 5).throw_if_error();
  client.expect_blocks("awaited", 9).throw_if_error();
  UserMemory(client).update<int>("answer", [](int& answer) { answer = 42; }).throw_if_error();
  for (int i = 0; i < kMisses; ++i) (void)client.get("absent");
  for (const Block& block : all) {
    if (block.in_memory) client.get(block.name).status().throw_if_error();
  }
}

}  // namespace spillway::testing::layout_1
