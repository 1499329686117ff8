add_library(spillway_client_objects OBJECT admission.cpp client.cpp consumer.cpp disk_transfer.cpp
            draft.cpp get.cpp get_or_compute.cpp pinning.cpp reader.cpp session.cpp task.cpp
            task_state.cpp user_memory_lock.cpp writer.cpp report_json.cpp)
target_link_libraries(spillway_client_objects PRIVATE spillway_store nlohmann_json::nlohmann_json)
# On its own, so that JSON's templates do not use up the inliner's budget for the fast paths.
set_source_files_properties(report_json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# For the command, the tests and Python, which also use the folders below it.
spillway_part(spillway_client_static $<TARGET_OBJECTS:spillway_client_objects> USES spillway_store)

add_library(spillway_client SHARED $<TARGET_OBJECTS:spillway_client_objects>)
add_library(spillway::client ALIAS spillway_client)
target_link_libraries(spillway_client PRIVATE spillway_store)
target_include_directories(spillway_client PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/shm/include>)
target_compile_features(spillway_client PUBLIC cxx_std_20)
set_target_properties(spillway_client PROPERTIES OUTPUT_NAME spillway EXPORT_NAME client
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
