#include "shm/segment/sync/fork_depth.hpp"

#include <pthread.h>

namespace spillway::segment {
namespace {

std::mutex fork_mutex;
ForkHooks fork_hooks{[] {}, [] {}, [] {}};
thread_local bool is_forking = false;

void begin_fork() {
  fork_mutex.lock();
  is_forking = true;
  fork_detail::under_way = true;
  fork_hooks.before();
}

void end_fork(void (*hook)()) {
  hook();
  fork_detail::under_way = false;
  is_forking = false;
  fork_mutex.unlock();
}

}  // namespace

std::unique_lock<std::mutex> hold_off_forks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;  // Unlike a static's guard, it survives a fork.
  ::pthread_once(&once, [] {
    ::pthread_atfork(
        begin_fork, [] { end_fork(fork_hooks.in_parent); },
        [] {
          ++fork_detail::depth;
          end_fork(fork_hooks.in_child);
        });
  });
  return is_forking ? std::unique_lock<std::mutex>() : std::unique_lock(fork_mutex);
}

void set_fork_hooks(const ForkHooks& hooks) { fork_hooks = hooks; }

}  // namespace spillway::segment
