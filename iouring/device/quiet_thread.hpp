#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <system_error>
#include <thread>

#include "spillway/status.hpp"

namespace spillway::iouring {

// Starts a thread that takes no signals, which stay with the program's own threads.
inline Result<std::thread> start_quiet_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  std::string refusal;
  try {
    thread = std::thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
  } catch (const std::system_error& error) {
    refusal = error.what();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (thread.joinable()) return thread;
  return Status(Code::kIo, "cannot start the thread " + std::string(name) + ": " + refusal +
                               "; raise ulimit -u, or the cgroup's pids.max");
}

}  // namespace spillway::iouring
