package spillway.spark;

/** What the driver asks of an executor. */
interface ExecutorCalls {
  /**
   * Returns whether its store has the partition, and leaves Spark a ticket for it if and only if
   * so.
   */
  boolean offer(String cache, int partition);

  void removeGroup(String group);
}
