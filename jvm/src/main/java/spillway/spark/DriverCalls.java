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

  /**
   * Has a holder of the partition give Spark a ticket for it, and withdraws stale tickets. Returns
   * one of the constants.
   */
  int find(int rdd, int partition);

  /** Returns each executor's store, or nothing if the RDD is not one of ours. */
  Map<String, String> storesFor(int rdd);

  boolean isStopping();
}
