#pragma once

#include <cstddef>
#include <cstdint>
#include <spillway/spillway.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "chunk.hpp"
#include "run.hpp"

namespace sorting {

// Turns lines into runs, with as much execution memory as the store will give it.
class RunSorter {
 public:
  // `ranges` holds the first key of each range, in order; that of range 0 is empty.
  RunSorter(spillway::Client client, std::uint32_t slice, std::vector<std::string> ranges);
  RunSorter(const RunSorter&) = delete;
  RunSorter& operator=(const RunSorter&) = delete;

  void add(std::string_view line);
  // Publishes what is left, which frees all memory, and returns every run.
  std::vector<Run> finish();

 private:
  void add_chunk();
  spillway::Status spill();
  void publish_chunks();
  Run next_run_for(std::string_view line) const;

  spillway::Client client_;
  std::uint32_t slice_;
  std::vector<std::string> ranges_;
  std::uint64_t page_size_;

  spillway::Task task_;
  spillway::Consumer consumer_;
  std::vector<spillway::Page> pages_;
  std::vector<std::byte> spare_page_;
  std::vector<Chunk> chunks_;  // One in each page.
  std::vector<Run> runs_;
};

}  // namespace sorting
