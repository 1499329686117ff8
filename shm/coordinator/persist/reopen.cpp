#include "shm/coordinator/persist/reopen.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/store/arrivals.hpp"
#include "shm/store/jobs.hpp"
#include "shm/store/shelves.hpp"
#include "shm/store/times.hpp"

namespace spillway::coordinator {
namespace {

std::pair<std::uint32_t, std::uint64_t> place_in_files(const iouring::Location& copy) {
  return {copy.file, copy.offset};
}

Status enter_listings(store::Lock& lock, std::vector<iouring::Listing>& listings,
                      const std::function<bool(double)>& on_progress) {
  const std::uint64_t now = store::unix_milliseconds();
  // Their order of use is not kept, and starts as that of their puts.
  std::ranges::sort(listings, {}, [](const iouring::Listing& listing) {
    return std::pair(listing.sealed_at, place_in_files(listing.copy));
  });
  std::size_t done = 0;
  for (const iouring::Listing& listing : listings) {
    ++done;
    if (done % 4096 == 1 && on_progress &&
        !on_progress(static_cast<double>(done) / static_cast<double>(listings.size() + 1))) {
      return {Code::kInterrupted, "reopening was interrupted; the store is as it was"};
    }
    if (listing.expires_at != 0 && listing.expires_at <= now) continue;
    const Result<store::Id> entered = store::enter_block(
        lock, {.block = {store::Name(listing.name), listing.group, listing.level},
               .length = listing.size,
               .type = listing.type,
               .copy = listing.copy,
               .times = {listing.sealed_at, listing.expires_at}});
    if (!entered) {
      return {entered.code(),
              fmt::format("cannot reopen a store of {} blocks: {}. The store is as it was",
                          listings.size(), entered.message())};
    }
  }
  store::enter_totals(lock, 0, 0, 0);
  store::take_changed_shelves(lock.segment);
  if (on_progress) on_progress(1);
  return {};
}

}  // namespace

Result<std::vector<iouring::Location>> reopen(store::Lock& lock, Home& home,
                                              const std::function<bool(double)>& on_progress,
                                              std::vector<RetiredCopy>& retired) {
  const segment::Segment& segment = lock.segment;
  const bool adopted = segment.preamble.life == segment::Life::kServing;
  lock.release();
  std::vector<iouring::Listing> listings = home.listings();
  if (Status acquired = lock.acquire({}); !acquired) return acquired;
  if (Status entered = adopted ? Status() : enter_listings(lock, listings, on_progress); !entered)
    return entered;
  Result<std::vector<iouring::Location>> live = store::all_disk_copies(lock, {});
  if (!live) return live;
  for (const iouring::Listing& listing : listings) {
    if (!adopted && listing.expires_at == 0) continue;  // It has just been entered.
    if (!std::ranges::binary_search(*live, place_in_files(listing.copy), {}, place_in_files))
      retired.push_back({iouring::shelf_of(store::Name(listing.name).hash), listing.copy});
  }
  for (const RetiredCopy& only_listed : retired) live->push_back(only_listed.copy);

  if (Status taken = home.take_for(segment); !taken) return taken;
  if (const std::string damage = home.damage(); !damage.empty()) {
    spdlog::warn("{}", damage);
    segment::store_text(segment.control.saving.damage, damage);
  }
  home.forget_contents();
  return live;
}

}  // namespace spillway::coordinator
