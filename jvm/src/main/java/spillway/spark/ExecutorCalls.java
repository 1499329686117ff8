package spillway.spark;

/** What the driver asks of an executor. */
interface ExecutorCalls {
  /**
   * Returns whether its store has the partition, and leaves Spark a ticket for it if and only if
   * so.
   */
  boolean offer(String cache, int partition);

  /** Takes its ticket back, and leaves the block. */
  void withdraw(String cache, int partition);

  /** Begins to copy the partition, for which it has a ticket, until the level has its replicas. */
  void replicate(String cache, int partition);

  void removeGroup(String group);
}
