# Each of these two lists is compiled as one unit, so that its fast paths inline across files.
set(with_gets
  session/admission.cpp session/session.cpp
  client.cpp flush.cpp user_memory_lock.cpp
  compute/get_or_compute.cpp
  fork/child_sessions.cpp fork/fork_pin.cpp
  read/copy_on_write.cpp read/get.cpp read/pinning.cpp read/reader.cpp read/resident_views.cpp
  read/take.cpp
  tasks/consumer.cpp tasks/grants.cpp tasks/listener.cpp tasks/page.cpp tasks/page_source.cpp
  tasks/task.cpp tasks/task_state.cpp
  write/draft.cpp write/name_claim.cpp write/writer.cpp)
set(with_puts
  session/stashes.cpp
  read/disk_reads.cpp read/promotion.cpp
  write/disk_writer.cpp write/pool_writer.cpp write/put.cpp write/put_many.cpp write/staging.cpp)
# These are compiled apart, so that they do not use up the inliner's budget.
set(slow_paths
  session/explanations.cpp session/failures.cpp hand_over.cpp
  compute/computations.cpp compute/name_watch.cpp
  fork/view_copies.cpp
  write/replace.cpp)

add_library(spillway_client_objects OBJECT ${with_gets} ${with_puts} ${slow_paths})
set_target_properties(spillway_client_objects PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${with_gets} PROPERTIES UNITY_GROUP gets)
set_source_files_properties(${with_puts} PROPERTIES UNITY_GROUP puts)
target_link_libraries(spillway_client_objects PRIVATE spillway_report)
set(objects $<TARGET_OBJECTS:spillway_client_objects> $<TARGET_OBJECTS:spillway_report_json>)

# For the command, the tests and Python, which also use the folders below it.
spillway_part(spillway_client_static ${objects} USES spillway_report)

add_library(spillway_client SHARED ${objects})
add_library(spillway::client ALIAS spillway_client)
target_link_libraries(spillway_client PRIVATE spillway_report)
target_include_directories(spillway_client PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/shm/include>)
target_compile_features(spillway_client PUBLIC cxx_std_20)
set_target_properties(spillway_client PROPERTIES OUTPUT_NAME spillway EXPORT_NAME client
                      VERSION ${PROJECT_VERSION} SOVERSION ${SPILLWAY_ABI_VERSION})
