find_package(rapidcheck REQUIRED)

spillway_test(alloc_test extents_test.cpp ledger_test.cpp lru_test.cpp sizing_test.cpp
              USES spillway_alloc rapidcheck)
