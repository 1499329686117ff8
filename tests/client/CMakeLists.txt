spillway_test(client_test blocks_test.cpp compute_test.cpp dead_writer_test.cpp eviction_test.cpp
              groups_test.cpp hand_over_test.cpp leases_test.cpp placement_test.cpp streams_test.cpp task_pages_test.cpp task_sharing_test.cpp tasks_test.cpp writers_test.cpp batches_test.cpp
              task_minimum_test.cpp
              compaction_test.cpp order_test.cpp prefixes_test.cpp replace_test.cpp stamps_test.cpp stash_test.cpp ttl_test.cpp
              USES spillway_client_static spillway_test_store)
