#include <fmt/format.h>

#include "shm/client/session/access.hpp"
#include "shm/client/session/admission.hpp"
#include "shm/client/session/explanations.hpp"
#include "shm/client/tasks/task_state.hpp"
#include "shm/client/write/disk_writer.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/tasks/tasks.hpp"

namespace spillway {
namespace detail {
namespace {

Status require_level_in(Pool pool, const store::NewBlock& block) {
  const LevelTraits& level = traits(block.level);
  if (!level.memory || level.pool == pool) return {};
  return {Code::kInvalidArgument,
          fmt::format("cannot seal a page of the {} pool as block {} at level {}, which keeps its "
                      "blocks in the other pool; "
                      "leave the level out, or put() a copy of the page's bytes",
                      pool_name(pool), store::quote_name(block.name.text), level.name)};
}

}  // namespace

Result<bool> TaskState::seal_page(Id page, Pool pool, std::string_view name, PutOptions options,
                                  std::span<const std::byte> bytes) {
  if (!options.level)
    options.level = pool == Pool::kOnHeap ? Level::kMemoryAndDiskSer : Level::kOffHeap;
  const store::NewBlock block = new_block(*session_, name, options);
  if (Status valid = validate_put(*session_, block, options); !valid) return valid;
  if (Status fits = require_level_in(pool, block); !fits) return fits;
  if (traits(block.level).memory) {
    Result<bool> sealed = seal_in_place(page, block, options, bytes.size());
    if (!sealed || *sealed) return sealed;
  }
  if (Status written = seal_on_disk(name, options, bytes); !written) return written;
  return false;
}

// The page goes only after the seal, so a kill in between leaves it to the reaper.
Status TaskState::seal_on_disk(std::string_view name, const PutOptions& options,
                               std::span<const std::byte> bytes) {
  NameClaim claim(*session_);
  {
    SessionLock locked(*session_);
    if (Status opened = claim.open(locked, name, options); !opened) return opened;
  }
  if (Status written = write_block_to_disk(claim, bytes); !written) return written;
  // If the task has ended meanwhile, those may have been another's bytes.
  if (Status status = usable(); !status) return status;
  return claim.seal(bytes.size());
}

// False if the block must go to disk.
Result<bool> TaskState::seal_in_place(Id page, const store::NewBlock& block,
                                      const PutOptions& options, std::uint64_t size) {
  const Pool pool = traits(block.level).pool;
  const alloc::Ledger& ledger = session_->segment.pool(pool).ledger;
  if (Status covered = options.owned ? session_->pins.cover(page) : Status(); !covered)
    return covered;

  SessionLock locked(*session_);
  if (Status status = lock(locked); !status) return status;
  store::NameSite site;
  const auto needed = [&] { return ended_ ? 0 : store::room_to_seal(locked, page, size); };
  for (;;) {  // Each step may unlock, and so undo the others.
    if (Status latched = locked.latch(block.name.hash); !latched) return latched;
    site = store::locate_live(locked, block.name);
    if (Status unused = options.replace ? Status() : require_unused(locked, block.name, site);
        !unused) {
      return unused;
    }
    if (const auto lacking = store::lacking_row_beside(locked, block)) {
      if (Status room = make_room_in_table(locked, *lacking, block.group); !room) return room;
      continue;
    }
    if (needed() <= ledger.free()) break;
    const Id exempt = block.group.empty() ? kNil : store::find_group(locked, block.group);
    const Result<Room> room =
        make_room(locked, {pool, exempt, 0}, [&] { return ledger.storage_shortfall(needed()); });
    if (!room) return room.status();
    if (*room == Room::kMade) continue;
    if (traits(block.level).disk) return false;
    return Status(Code::kNoMemory,
                  fmt::format("no room for block {} of {} beside its task's minimum: {}",
                              store::quote_name(block.name.text), format_size(size),
                              explain_full_pool(locked, pool, exempt, needed())));
  }
  if (Status status = usable(); !status) return status;
  if (options.owned) {  // First, so that no kill leaves the block without its owner.
    store::let_page_be_owned(locked, page);
    session_->pins.own(page);
  }
  store::seal_page(locked, page, block, site, size, options.type);
  return true;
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
  const Result<bool> in_place =
      state_->task->seal_page(state_->id, state_->pool, name, options, state_->bytes.first(length));
  if (!in_place)
    return detail::counted(state_->task->session(), detail::Operation::kPut, in_place.status());
  if (*in_place) state_->id = alloc::kNil;
  state_.reset();
  return {};
}

}  // namespace spillway
