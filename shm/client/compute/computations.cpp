#include "shm/client/compute/computations.hpp"

#include <unwind.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace spillway::detail {
namespace {

struct Computation {
  std::string store;
  std::string name;
  std::uintptr_t frame;  // The canonical address of the frame that runs it.
};

// Each is owned by its frame, so that ending one needs neither its thread nor a lock.
thread_local std::vector<std::weak_ptr<const Computation>> begun_by_this_thread;

bool computations_nest = false;

// Addresses alone do not tell whose stack a frame is on, as a fiber's may lie inside a thread's.
std::vector<std::uintptr_t> enclosing_frames() {
  std::vector<std::uintptr_t> frames;
  const auto note = [](_Unwind_Context* context, void* found) {
    static_cast<std::vector<std::uintptr_t>*>(found)->push_back(_Unwind_GetCFA(context));
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(note, &frames);
  return frames;
}

}  // namespace

[[gnu::noinline]] Result<View> run_computation(const std::string& store, std::string_view name,
                                               const Client::Compute& compute, Claim claim) {
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa());
  const auto running = std::make_shared<Computation>(Computation{store, std::string(name), frame});
  std::erase_if(begun_by_this_thread, [](const auto& begun) { return begun.expired(); });
  begun_by_this_thread.push_back(running);
  return compute(std::move(claim));
}

void declare_that_computations_nest() { computations_nest = true; }

IfClaimed choose_for_this_thread(const std::string& store, std::string_view name) {
  std::vector<std::uintptr_t> frames;
  IfClaimed choice = IfClaimed::kWait;
  for (const auto& begun : begun_by_this_thread) {
    const auto running = begun.lock();
    if (!running) continue;
    if (!computations_nest && frames.empty()) frames = enclosing_frames();
    if (!computations_nest && std::ranges::find(frames, running->frame) == frames.end()) {
      choice = IfClaimed::kComputeToo;
    } else if (running->store == store && running->name == name) {
      return IfClaimed::kFail;
    }
  }
  return choice;
}

}  // namespace spillway::detail
