#pragma once

#include <functional>

#include "shm/segment/segment.hpp"
#include "shm/upgrade/old_store.hpp"

namespace spillway::upgrade {

// Told now and then what part of the work is done, from 0 to 1. A failure ends the work.
using Progress = std::function<Status(double)>;

// How much of /dev/shm the copy will take, or a little more.
std::uint64_t bytes_to_migrate(OldStore& old, const Inventory& inventory,
                               const segment::Shape& shape);

// Fills a new segment, which nobody else can see yet, and checks its metadata.
Status migrate(OldStore& old, const Inventory& inventory, const segment::Segment& segment,
               const Progress& progress);

}  // namespace spillway::upgrade
