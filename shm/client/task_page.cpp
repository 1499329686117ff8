#include <fmt/format.h>

#include "shm/client/access.hpp"
#include "shm/client/admission.hpp"
#include "shm/client/explanations.hpp"
#include "shm/client/task_state.hpp"
#include "shm/client/write/name_claim.hpp"
#include "shm/store/expiry.hpp"
#include "shm/store/tasks.hpp"

namespace spillway {
namespace detail {
namespace {

Status require_level_in(Pool pool, const store::NewBlock& block) {
  const LevelTraits& level = traits(block.level);
  if (level.memory && level.pool == pool) return {};
  return {Code::kInvalidArgument,
          fmt::format("cannot seal a page of the {} pool as block {} at level {}, which keeps {}; "
                      "leave the level out, or put() a copy of the page's bytes",
                      pool_name(pool), store::quoted(block.name.text), level.name,
                      level.memory ? "its blocks in the other pool" : "nothing in memory")};
}

}  // namespace

Status TaskState::seal_page(Id page, Pool pool, std::string_view name, PutOptions options,
                            std::uint64_t size) {
  if (!options.level)
    options.level = pool == Pool::kOnHeap ? Level::kMemoryAndDiskSer : Level::kOffHeap;
  const store::NewBlock block = new_block(*session_, name, options);
  if (Status valid = validate_put(*session_, block, options); !valid) return valid;
  if (Status fits = require_level_in(pool, block); !fits) return fits;
  if (Status covered = options.owned ? session_->pins.cover(page) : Status(); !covered)
    return covered;

  SessionLock locked(*session_);
  if (Status status = lock(locked); !status) return status;
  store::NameSite site;
  for (;;) {  // Either step may unlock, and so undo the other.
    if (Status latched = locked.latch(block.name.hash); !latched) return latched;
    site = store::locate_live(locked, block.name);
    if (Status unused = options.replace ? Status() : require_unused(locked, block.name, site);
        !unused) {
      return unused;
    }
    const auto lacking = store::lacking_row_beside(locked, block);
    if (!lacking) break;
    if (Status room = make_room_in_table(locked, *lacking, block.group); !room) return room;
  }
  if (Status status = usable(); !status) return status;
  if (options.owned) {  // First, so that no kill leaves the block without its owner.
    store::let_page_be_owned(locked, page);
    session_->pins.own(page);
  }
  store::seal_page(locked, page, block, site, size, options.type);
  return {};
}

}  // namespace detail

Page::Page() = default;
Page::Page(std::unique_ptr<State> state) : state_(std::move(state)) {}
Page::Page(Page&& other) noexcept = default;
Page& Page::operator=(Page&& other) noexcept = default;
Page::~Page() = default;

std::span<std::byte> Page::bytes() const {
  return state_ && state_->task->live() ? state_->bytes : std::span<std::byte>();
}

Status Page::seal_as(std::string_view name, const PutOptions& options,
                     std::optional<std::uint64_t> size) {
  if (!state_) return detail::spent_handle("page");
  if (Status status = state_->task->usable(); !status) return status;
  const std::uint64_t length = size.value_or(state_->bytes.size());
  if (length > state_->bytes.size()) {
    return {Code::kInvalidArgument, fmt::format("cannot seal {} bytes of a page that has {}",
                                                length, state_->bytes.size())};
  }
  Status sealed = state_->task->seal_page(state_->id, state_->pool, name, options, length);
  if (!sealed)
    return detail::counted(state_->task->session(), detail::Operation::kPut, std::move(sealed));
  state_->id = alloc::kNil;
  state_.reset();
  return {};
}

}  // namespace spillway
