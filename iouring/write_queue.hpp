#pragma once

#include <deque>
#include <vector>

#include "iouring/device/transfer.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/files/volumes.hpp"
#include "iouring/format/record.hpp"
#include "iouring/request.hpp"

namespace spillway::iouring {

// Places queued writes in files, as late as possible and in order, and retries them elsewhere when
// a directory fails. Every transfer starts on a fresh page, so none rewrites another's bytes.
class WriteQueue {
 public:
  WriteQueue(const Directories& directories, SpillFiles& files, Volumes& volumes,
             Reclaimer& reclaimer, TransferPool& pool, bool compress)
      : directories_(directories),
        files_(files),
        volumes_(volumes),
        reclaimer_(reclaimer),
        pool_(pool),
        compress_(compress),
        packs_(directories.count()) {}

  void write(WriteRequest& job);
  Result<Location> begin_stream(std::string_view name);

  // Starts a few transfers, and says whether it could start more.
  bool dispatch();

  std::uint64_t shortfall() const { return shortfall_; }
  void refuse_for_lack_of_room();

 private:
  using Job = WriteRequest;

  // Where a directory's next transfer goes.
  struct Pack {
    std::uint32_t file = 0;
    std::uint64_t end = 0;
  };

  Job* take_next();
  static bool is_batched(const Job& job);
  static std::uint64_t record_offset(const Job& job, std::uint64_t from);
  static std::uint64_t space_needed(const Job& job);
  std::vector<std::size_t> candidates(const Job& job) const;
  // False if the oldest job has to wait.
  bool place_next();
  bool await_room(std::uint64_t needed, std::uint64_t room);
  void place_in(std::size_t directory, std::uint64_t room);
  Result<int> borrow_pack(std::size_t directory, std::uint64_t needed);
  Result<Location> create_own_file(std::size_t directory, std::string_view name);
  Status place_frames(Job& job, std::size_t directory);

  void start_batch(std::size_t directory, int fd, std::uint64_t room);
  void start_frame();
  static void append(Transfer& transfer, std::uint64_t at, const RecordCodec::Encoded& record);
  void start(std::uint32_t file, std::vector<Job*> jobs);
  void end_attempt(Job* job, std::size_t directory);
  void finish(Job* job);

  const Directories& directories_;
  SpillFiles& files_;
  Volumes& volumes_;
  Reclaimer& reclaimer_;
  TransferPool& pool_;
  const bool compress_;
  RecordCodec codec_;
  std::vector<Pack> packs_;
  std::deque<Job*> waiting_;
  Job* current_ = nullptr;  // Placed, with frames still to start.
  std::uint64_t shortfall_ = 0;
  std::uint64_t refused_shortfall_ = UINT64_MAX;  // Until a dispatch comes to rest.
};

}  // namespace spillway::iouring
