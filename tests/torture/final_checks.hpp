#pragma once

#include <chrono>

#include "shm/segment/segment.hpp"
#include "tests/torture/record.hpp"

// Each throws Failure.
namespace spillway::torture {

// As `spillway check` does. Workers may be running.
void require_sound_metadata(const std::string& store, std::chrono::seconds hang_timeout);

// With no worker left: the store has exactly the blocks of the record.
void require_recorded_blocks(Record& record, const Client& client);

// Removes every block, and waits for the pools, the tables and the disk to return to zero.
void require_nothing_left(const Client& client, const segment::Segment& segment,
                          std::chrono::seconds hang_timeout);

}  // namespace spillway::torture
