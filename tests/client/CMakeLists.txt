spillway_test(client_test
  blocks_test.cpp hand_over_test.cpp
  compute/compute_test.cpp
  tasks/task_minimum_test.cpp tasks/task_pages_test.cpp tasks/task_sharing_test.cpp
  tasks/tasks_test.cpp
  write/batches_test.cpp write/dead_writer_test.cpp write/replace_test.cpp write/streams_test.cpp
  write/writers_test.cpp
  USES spillway_client_static spillway_test_store)

if(NOT TARGET spillway)
  return()
endif()

spillway_test(client_system_test
  fork/fork_test.cpp fork/fork_views_test.cpp
  read/disk_read_test.cpp read/read_batch_test.cpp read/view_test.cpp
  write/staging_test.cpp
  USES spillway_test_fixture)
