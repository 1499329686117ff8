package spillway;

/** Spark's storage levels, in the order of the C interface. A store keeps one copy at any level. */
public enum Level {
  /** The store's default level. */
  DEFAULT,
  DISK_ONLY,
  DISK_ONLY_2,
  DISK_ONLY_3,
  MEMORY_ONLY,
  MEMORY_ONLY_2,
  MEMORY_ONLY_SER,
  MEMORY_ONLY_SER_2,
  MEMORY_AND_DISK,
  MEMORY_AND_DISK_2,
  MEMORY_AND_DISK_SER,
  MEMORY_AND_DISK_SER_2,
  OFF_HEAP,
  MEMORY_AND_DISK_DESER
}
