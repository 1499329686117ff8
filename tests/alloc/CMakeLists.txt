find_package(rapidcheck REQUIRED)

spillway_test(alloc_test cold_list_test.cpp extents_test.cpp ledger_test.cpp sizing_test.cpp
              USES spillway_alloc rapidcheck)
