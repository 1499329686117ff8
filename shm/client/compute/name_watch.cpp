#include "shm/client/compute/name_watch.hpp"

#include <algorithm>

#include "shm/client/session/attachment.hpp"
#include "shm/client/write/name_claim.hpp"
#include "shm/store/expiry/expiry.hpp"

namespace spillway::detail {
namespace {

bool wait_is_over(Session& session, const NameWatch::Awaited& awaited) {
  const store::Name name(awaited.name);
  if (store::find_live(session.segment, name).id != kNil) return true;
  if (!awaited.or_unclaimed) return false;
  // A lock that is stuck must not hold up the other waits, so this one is left for the next look.
  SessionLock lock(session, Insistence::kNone);
  if (!lock.lock()) return false;
  store::NameSite site;
  const Status unused = require_unused(lock, name, site);  // It also reaps a dead writer.
  return unused.ok() || site.sealed != kNil;
}

}  // namespace

NameWatch::Line& NameWatch::line_of(const Awaited& awaited) {
  return lines_[store::Locked::name_signal_index(store::Name(awaited.name).hash)];
}

void NameWatch::ring() const {
  Access::attachment_of(client_).mapped()->control.watched_name_changed.notify();
}

bool NameWatch::add(const Awaited& awaited, Waiter waiter) {
  std::unique_lock lock(mutex_);
  Line& line = line_of(awaited);
  std::set<Waiter>& waiters = line.waits[awaited];
  waiters.insert(waiter);
  if (waiters.size() > 1) return false;
  line.arrivals.push_back(awaited);
  if (!std::exchange(is_served_, true)) return true;
  lock.unlock();
  ring();
  return false;
}

void NameWatch::remove(const Awaited& awaited, Waiter waiter) {
  std::unique_lock lock(mutex_);
  Waits& waits = line_of(awaited).waits;
  const auto found = waits.find(awaited);
  if (found == waits.end() || found->second.erase(waiter) == 0) return;
  if (found->second.empty()) waits.erase(found);
  if (!is_empty()) return;
  lock.unlock();
  ring();
}

bool NameWatch::is_empty() const {
  return std::ranges::all_of(lines_, [](const Line& line) { return line.waits.empty(); });
}

// Arms their signals first. As in any wait, a look at all in each slice covers a killed waker.
std::vector<NameWatch::Awaited> NameWatch::in_doubt(segment::Control& control) {
  const auto now = segment::Clock::now();
  const bool all = now - looked_at_all_ >= segment::Deadline::kSlice;
  if (all) looked_at_all_ = now;
  std::vector<Awaited> doubtful;
  const std::lock_guard lock(mutex_);
  for (std::size_t index = 0; index < lines_.size(); ++index) {
    Line& line = lines_[index];
    const std::vector<Awaited> arrivals = std::exchange(line.arrivals, {});
    if (line.waits.empty()) continue;
    const std::uint32_t token = control.name_changed[index].arm();
    if (segment::Signal::notified_between(std::exchange(line.token, token), token) || all) {
      for (const auto& wait : line.waits) doubtful.push_back(wait.first);
    } else {
      doubtful.insert(doubtful.end(), arrivals.begin(), arrivals.end());
    }
  }
  return doubtful;
}

void NameWatch::end(const Awaited& awaited, std::vector<Waiter>& ended) {
  const std::lock_guard lock(mutex_);
  if (const auto wait = line_of(awaited).waits.extract(awaited))
    ended.insert(ended.end(), wait.mapped().begin(), wait.mapped().end());
}

void NameWatch::end_all(std::vector<Waiter>& ended) {
  for (Line& line : lines_) {
    for (const auto& wait : std::exchange(line.waits, {}))
      ended.insert(ended.end(), wait.second.begin(), wait.second.end());
  }
}

std::vector<NameWatch::Waiter> NameWatch::next() {
  std::vector<Waiter> ended;
  for (;;) {
    const Result<Session*> attached = Access::attachment_of(client_).session();
    Status waited = attached.status();
    if (attached) {
      Session& session = **attached;
      const auto has_news = [&] {
        for (const Awaited& awaited : in_doubt(session.segment.control)) {
          if (wait_is_over(session, awaited)) end(awaited, ended);
        }
        const std::lock_guard lock(mutex_);
        return !ended.empty() || is_empty();
      };
      segment::Deadline never(segment::WaitLimit{.timeout = kForever});
      waited = session.await(session.segment.control.watched_name_changed, Wait::kBlock, never,
                             has_news, [] { return "a watched name"; });
    }
    const std::lock_guard lock(mutex_);
    if (!waited) end_all(ended);
    if (!ended.empty()) return ended;
    if (is_empty()) {
      is_served_ = false;
      return ended;
    }
  }
}

}  // namespace spillway::detail
