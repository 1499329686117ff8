#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "iouring/device/transfer.hpp"
#include "iouring/files/file_maker.hpp"
#include "iouring/files/packs.hpp"
#include "iouring/files/request.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/files/volumes.hpp"
#include "iouring/format/record.hpp"

namespace spillway::iouring {

// Places queued writes in files, as late as possible and in order, and retries them elsewhere when
// a directory fails. Every transfer starts on a fresh page, so none rewrites another's bytes.
class WriteQueue {
 public:
  struct Parts {
    const Directories& directories;
    SpillFiles& files;
    Volumes& volumes;
    FileMaker& maker;
    Packs& packs;
    TransferPool& pool;
    std::vector<Event>& events;
  };
  // `publish` passes the events on in the middle of a long job.
  WriteQueue(const Parts& parts, bool compress, std::function<void()> publish)
      : directories_(parts.directories),
        files_(parts.files),
        volumes_(parts.volumes),
        maker_(parts.maker),
        packs_(parts.packs),
        pool_(parts.pool),
        events_(parts.events),
        compress_(compress),
        publish_(std::move(publish)) {}

  // The file of a stream's frame is held, until the frame is done.
  void write(WriteRequest& job);
  // Those that have ended are not touched, as they may be gone.
  void hurry(std::vector<WriteRequest*> jobs);
  // Starts a few transfers, and says whether it could start more.
  bool dispatch();
  // The most that the frames still to start of a placed block will take.
  std::uint64_t uncharged_bytes() const;

  // These are as in SpillStore.
  std::uint64_t shortfall() const { return shortfall_; }
  void forget_shortfall() { shortfall_ = 0; }
  void refuse(std::uint64_t shortfall) { refused_shortfall_ = shortfall; }

 private:
  using Job = WriteRequest;

  std::deque<Job*>& queue_of(const Job& job) { return job.repacks ? repacking_ : waiting_; }
  Job* take(Job& oldest);
  void read_sources();
  bool compresses(const Job& job) const;
  bool drain();
  std::vector<std::size_t> candidates(const Job& job) const;

  // Returns false if that job, the oldest of its queue, has to wait.
  bool place(Job& job);
  // Returns what the roomiest directory lacks, or 0.
  std::uint64_t try_to_place(Job& job);
  Status place_in(Job& job, std::size_t directory, std::uint64_t room);
  Status create_own_file(Job& job, std::size_t directory, std::uint64_t size, OpenFile& made);

  void begin_stream(Job& job);
  Status move_stream(Job& job);

  void start_batch(Job& first, std::size_t directory, Packs::Pack& pack, std::uint64_t room);
  void start_frame();
  void drop_current();
  void start(const OpenFile& file, std::size_t directory, std::vector<Job*> jobs);
  Status outcome_of(const Transfer& ended, std::uint32_t file);
  void end_attempt(Job* job, std::size_t directory);
  void finish(Job* job);

  const Directories& directories_;
  SpillFiles& files_;
  Volumes& volumes_;
  FileMaker& maker_;
  Packs& packs_;
  TransferPool& pool_;
  std::vector<Event>& events_;
  const bool compress_;
  const std::function<void()> publish_;
  RecordCodec codec_;
  std::deque<Job*> waiting_;
  std::vector<Job*> unread_;
  std::deque<Job*> repacking_;
  Job* current_ = nullptr;  // Placed, with frames still to start.
  OpenFile current_file_;
  std::uint64_t shortfall_ = 0;
  std::uint64_t refused_shortfall_ = UINT64_MAX;  // Until a dispatch comes to rest.
};

}  // namespace spillway::iouring
