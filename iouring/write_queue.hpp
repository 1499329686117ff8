#pragma once

#include <deque>
#include <vector>

#include "iouring/device/transfer.hpp"
#include "iouring/files/file_maker.hpp"
#include "iouring/files/packs.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/files/volumes.hpp"
#include "iouring/format/record.hpp"
#include "iouring/request.hpp"

namespace spillway::iouring {

// Places queued writes in files, as late as possible and in order, and retries them elsewhere when
// a directory fails. Every transfer starts on a fresh page, so none rewrites another's bytes.
class WriteQueue {
 public:
  WriteQueue(const Directories& directories, SpillFiles& files, Volumes& volumes, FileMaker& maker,
             TransferPool& pool, bool compress)
      : directories_(directories),
        files_(files),
        volumes_(volumes),
        maker_(maker),
        pool_(pool),
        compress_(compress),
        packs_(directories.count(), files, maker) {}

  void write(WriteRequest& job);
  void set_pack_size(std::uint64_t bytes) { packs_.set_size(bytes); }
  void close_pack(std::uint32_t file) { packs_.close(file); }

  // Starts a few transfers, and says whether it could start more.
  bool dispatch();

  std::uint64_t shortfall() const { return shortfall_; }
  void refuse_for_lack_of_room();

 private:
  using Job = WriteRequest;

  std::deque<Job*>& queue_of(const Job& job) { return job.repacks ? repacking_ : waiting_; }
  Job* take(Job& oldest);
  void mark(Job& job) const;
  bool has_settled(const Job& job);
  std::vector<std::size_t> candidates(const Job& job) const;

  // These return false if that job, the oldest of its queue, has to wait.
  bool place(Job& job);
  bool await_room(Job& job, std::uint64_t needed, std::uint64_t room);
  bool place_in(Job& job, std::size_t directory, std::uint64_t room);
  bool place_in_pack(Job& job, std::size_t directory, std::uint64_t room);
  bool start_frame();

  void begin_stream(Job& job);
  void move_stream(Job& job);
  void create_own_file(Job& job, std::size_t directory);

  void start_batch(Job& first, std::size_t directory, Packs::Borrowed into, std::uint64_t room);
  void start(std::uint32_t file, std::size_t directory, std::vector<Job*> jobs);
  Status outcome_of(const Transfer& ended, std::uint32_t file);
  void end_attempt(Job* job, std::size_t directory);
  void finish(Job* job);

  const Directories& directories_;
  SpillFiles& files_;
  Volumes& volumes_;
  FileMaker& maker_;
  TransferPool& pool_;
  const bool compress_;
  RecordCodec codec_;
  Packs packs_;
  std::deque<Job*> waiting_;
  std::deque<Job*> repacking_;
  Job* current_ = nullptr;    // Placed, with frames still to start.
  bool awaits_file_ = false;  // The current job does.
  std::uint64_t shortfall_ = 0;
  std::uint64_t refused_shortfall_ = UINT64_MAX;  // Until a dispatch comes to rest.
};

}  // namespace spillway::iouring
