spillway_part(spillway_segment backing.cpp description.cpp fork_depth.cpp layout.cpp mapping.cpp
              preamble.cpp segment.cpp shm_file.cpp signal.cpp slot_lease.cpp store_name.cpp
              tables.cpp window.cpp word_lock.cpp
              USES spillway_alloc spillway_os spillway_boost fmt::fmt Threads::Threads)
