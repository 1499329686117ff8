# The tsan preset builds and runs this program alone.
spillway_test(threaded_test blocks_test.cpp stash_test.cpp tasks_test.cpp USES spillway_client_static
              spillway_test_store)
