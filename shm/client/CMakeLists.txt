add_library(spillway_client_objects OBJECT admission.cpp client.cpp consumer.cpp
            fork_pin.cpp hand_over.cpp
            write/draft.cpp get.cpp get_or_compute.cpp pinning.cpp reader.cpp session.cpp task.cpp
            resident_views.cpp take.cpp task_grants.cpp task_listener.cpp task_page.cpp task_state.cpp
            copy_on_write.cpp user_memory_lock.cpp write/writer.cpp write/name_claim.cpp
            explanations.cpp failures.cpp flush.cpp heirs.cpp page_source.cpp view_copies.cpp
            computations.cpp disk_reads.cpp promotion.cpp stashes.cpp
            write/put.cpp write/put_many.cpp write/pool_writer.cpp write/disk_writer.cpp
            write/staging.cpp write/replace.cpp name_watch.cpp)
# On their own, so that they do not use up the inliner's budget for the fast paths.
set_source_files_properties(computations.cpp explanations.cpp failures.cpp view_copies.cpp
                            hand_over.cpp write/replace.cpp name_watch.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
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
