#pragma once

#include "shm/store/directory/directory.hpp"
#include "shm/store/internal/transaction.hpp"

// Changes to the tables of blocks' and groups' names. They add to the open transaction.
namespace spillway::store {

// For a fresh row, before its first step. A long name needs rows of name tails to spare.
void write_name(Locked& locked, Id id, const Name& name);
// Its two halves. The second needs no lock, and takes any name with a tail of as many rows.
void make_room_for_name(Locked& locked, Id id, std::size_t length);
void fill_name(const Segment& segment, Id id, const Name& name);
// After that step, so that a reader who finds it finds it whole.
void link_name(const Segment& segment, alloc::Transaction& changes, Id id, const NameSite& site);
void unlink_name(const Segment& segment, alloc::Transaction& changes, Id id);
void forget_name(Locked& locked, Id id);
Id find_sealed_namesake(const Locked& locked, Id id);
// Makes lookups under way in this block's bucket start again.
void restart_lookups(const Segment& segment, alloc::Transaction& changes, Id id);
// Adds a bucket if there are more rows than buckets. It commits, and needs no transaction open.
void keep_chains_short(Locked& locked);

// The table of groups must have a row to spare. Give a new group a member or a count, then commit.
Id find_or_add_group(Locked& locked, std::string_view name);
void retire_group_if_unused(Locked& locked, Id group);

}  // namespace spillway::store
