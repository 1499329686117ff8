#include "iouring/device/work_queue.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <vector>

#include "iouring/device/quiet_thread.hpp"

namespace spillway::iouring {

struct WorkQueue::State {
  boost::asio::io_context jobs;
  // Keeps the threads waiting while there is no job.
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> open{
      jobs.get_executor()};
  std::vector<std::thread> threads;
};

WorkQueue::WorkQueue() : state_(std::make_unique<State>()) {}

WorkQueue::~WorkQueue() {
  state_->open.reset();
  for (std::thread& thread : state_->threads) thread.join();
}

Status WorkQueue::add_thread(const char* name) {
  Result<std::thread> thread = start_quiet_thread(name, [&jobs = state_->jobs] { jobs.run(); });
  if (thread) state_->threads.push_back(std::move(*thread));
  return thread.status();
}

std::size_t WorkQueue::threads() const { return state_->threads.size(); }

void WorkQueue::post(std::function<void()> job) { boost::asio::post(state_->jobs, std::move(job)); }

}  // namespace spillway::iouring
