spillway_test(store_test
  blocks/groups_test.cpp
  directory/prefixes_test.cpp
  eviction/eviction_test.cpp eviction/order_test.cpp eviction/stamps_test.cpp
  expiry/leases_test.cpp expiry/ttl_test.cpp
  placement/compaction_test.cpp placement/placement_test.cpp
  stash/stash_test.cpp
  USES spillway_client_static spillway_test_store)

if(NOT TARGET spillway)
  return()
endif()

spillway_test(store_system_test
  audit/check_test.cpp
  directory/growth_test.cpp directory/limits_test.cpp directory/listing_test.cpp
  directory/names_test.cpp
  disk/progress_test.cpp
  eviction/eviction_from_disk_test.cpp
  placement/memory_test.cpp
  statistics/failures_test.cpp
  transactions/worker_death_test.cpp
  USES spillway_test_fixture)
