package spillway.spark;

import java.util.List;
import java.util.Map;
import org.apache.spark.rpc.RpcEndpointRef;

/** What executors ask of the driver. A store is known by its id. */
interface DriverCalls {
  int NOWHERE = 0;
  int OFFERED = 1;
  int HOLDER_IS_AWAY = 2;

  /** Says that the executor is still there. Returns the groups whose leases it should renew. */
  List<String> report(String executor, String host, String store, RpcEndpointRef endpoint);

  /** Notes that the store holds the partition. Returns how many tickets Spark has for it. */
  int hold(int rdd, int partition, String store);

  /** Gives the planner the partition's size. */
  void count(int rdd, int partition, long rows, long bytes);

  /** Both, in one call. */
  int countAndHold(int rdd, int partition, String store, long rows, long bytes);

  /** Takes the partition for lost, wherever it may be. */
  void forget(int rdd, int partition);

  /** Returns whether another executor with the same store as this one now has a ticket. */
  boolean handOver(int rdd, int partition, String executor);

  /** Kills the task, which Spark then runs again. */
  void restart(int stage, int partition, long task);

  /** Returns whether a store has failed this task before, so that it had better use none. */
  boolean wasRestarted(int stage, int partition);

  /**
   * Has a holder of the partition give Spark a ticket for it, and withdraws stale tickets. Returns
   * one of the constants.
   */
  int find(int rdd, int partition);

  /** Returns each executor's store, or nothing if the RDD is not one of ours. */
  Map<String, String> storesFor(int rdd);

  boolean isStopping();
}
