spillway_part(spillway_segment
  segment.cpp slot_lock.cpp tables.cpp word_lock.cpp
  layout/description.cpp layout/layout.cpp layout/preamble.cpp
  memory/backing.cpp memory/growing_mapping.cpp memory/mapping.cpp memory/shm_file.cpp
  memory/store_name.cpp
  sync/fork_depth.cpp sync/signal.cpp
  USES spillway_alloc spillway_os spillway_boost fmt::fmt Threads::Threads)
