spillway_part(spillway_test_support data.cpp process.cpp USES GTest::gtest)
target_compile_options(spillway_test_support PRIVATE -O2)
