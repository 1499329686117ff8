#include "tools/hosting/private_store.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/segment/memory/store_name.hpp"
#include "tools/hosting/serving.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

using coordinator::Coordinator;

bool store_exists(const std::string& store) {
  return access(segment::StoreName::parse(store)->path().c_str(), F_OK) == 0;
}

Status remove_if_there(const std::string& store) {
  const Status stopped = coordinator::stop_store(store);
  return stopped.code() == Code::kNoStore ? Status() : stopped;
}

// Runs in a process of its own, so that it can still clean up once the owner is dead.
class Keeper {
 public:
  Keeper(coordinator::StoreConfig config, const ProcessWatch& owner)
      : config_(std::move(config)), owner_(owner) {}

  Status run(const Ready& ready) {
    if (Status started = start_coordinator(); !started) {
      // A start that fails cleans up after itself, but not one that is killed.
      if (started.code() == Code::kInterrupted) (void)remove_if_there(config_.store);
      return started;
    }
    ready();
    while (keep_going(coordinator_ ? kForever : pause_)) {
      if (coordinator_) {
        notice_coordinator_end();
      } else if (!store_exists(config_.store)) {
        return {};  // Someone ran `spillway stop`.
      } else if (const Status started = start_coordinator(); !started) {
        spdlog::error("cannot restart the coordinator: {}", started.message());
        pause_ = kPauseAfterFailure;
      }
    }
    if (coordinator_) kill(*coordinator_, SIGCONT);  // A suspended one could not obey.
    Status removed = remove_if_there(config_.store);
    end_coordinator();
    return removed ? removed : remove_if_there(config_.store);
  }

 private:
  static constexpr Timeout kPauseAfterFailure{500};

  Status start_coordinator() {
    const auto serve = [this](const Ready& ready) {
      const SignalQueue signals = stop_signals();
      const auto started = Coordinator::start(config_);
      if (!started) return started.status();
      return serve_until_stopped(**started, signals, Coordinator::Exit::kRemoveStore, &owner_,
                                 ready);
    };
    const auto child = start_service(serve, owner_.fd());
    if (!child) return child.status();
    coordinator_ = *child;
    // The store has these now, and a successor is to keep what `resize` makes of them.
    config_.spill.limit = 0;
    config_.evict_when_full.reset();
    return {};
  }

  bool keep_going(Timeout wait) const {
    const auto signal = signals_.next(wait, &owner_);
    return !owner_.ended() && (!signal || signal->number == SIGCHLD);
  }

  void notice_coordinator_end() {
    int status = 0;
    if (waitpid(*coordinator_, &status, WNOHANG) == 0) return;
    coordinator_.reset();
    if (status != 0) spdlog::warn("the coordinator ended with status {}", shell_status(status));
    // A kill says nothing about the next one's chances; a crash may well come again.
    pause_ = shell_status(status) == 128 + SIGKILL ? Timeout::zero() : kPauseAfterFailure;
  }

  // It has ended by now, unless it is stuck.
  void end_coordinator() {
    if (!coordinator_) return;
    kill(*coordinator_, SIGKILL);
    wait_for_exit(*coordinator_);
  }

  coordinator::StoreConfig config_;
  const ProcessWatch& owner_;
  SignalQueue signals_{SIGINT, SIGTERM, SIGHUP, SIGCHLD};
  std::optional<pid_t> coordinator_;
  Timeout pause_ = Timeout::zero();
};

}  // namespace

Result<PrivateStore> PrivateStore::start(coordinator::StoreConfig config,
                                         std::string_view purpose) {
  if (config.store.empty()) {
    config.store = fmt::format("{}-{}-{:08x}", purpose, getpid(), std::random_device()());
  }
  const auto name = segment::StoreName::parse(config.store);
  if (!name) return name.status();
  if (store_exists(config.store)) {
    return Status(Code::kAlreadyExists,
                  fmt::format("store {0} exists; choose another name, or remove it with "
                              "`spillway stop --store {0}`",
                              name->text()));
  }
  const auto self = ProcessWatch::open(getpid());
  if (!self) return self.status();
  const auto keep = [&](const Ready& ready) {
    setsid();
    redirect_to_null({STDIN_FILENO, STDOUT_FILENO});
    return Keeper(config, *self).run(ready);
  };
  const auto keeper = start_service(keep, self->fd());
  if (!keeper) return keeper.status();
  return PrivateStore(config.store, getpid(), *keeper);
}

PrivateStore::~PrivateStore() {
  if (keeper_ < 0 || getpid() != owner_) return;
  kill(keeper_, SIGTERM);
  if (wait_for_exit(keeper_) == 0) return;
  if (const Status removed = remove_if_there(name_); !removed) warn(removed.message());
}

}  // namespace spillway::tools
