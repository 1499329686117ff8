package spillway.spark;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockReplicationPolicy;
import org.apache.spark.storage.RDDBlockId;
import scala.collection.immutable.Seq;
import scala.collection.mutable.HashSet;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Lets Spark's own policy choose only among peers in whose stores a replica would be a new copy.
 */
record DistinctStores(BlockReplicationPolicy policy, DriverCalls driver)
    implements BlockReplicationPolicy {
  /** Spark reads its setting for this before it has loaded any jar from --jars. */
  static void install(BlockManager blockManager, DriverCalls driver) {
    try {
      Field field = BlockManager.class.getDeclaredField("blockReplicationPolicy");
      field.setAccessible(true);
      field.set(
          blockManager,
          new DistinctStores((BlockReplicationPolicy) field.get(blockManager), driver));
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("this Spark's block manager is not that of Spark 4.3", e);
    }
  }

  @Override
  public scala.collection.immutable.List<BlockManagerId> prioritize(
      BlockManagerId self,
      Seq<BlockManagerId> peers,
      HashSet<BlockManagerId> replicated,
      BlockId block,
      int wanted) {
    Map<String, String> stores =
        block instanceof RDDBlockId id ? driver.storesFor(id.rddId()) : Map.of();
    if (stores.isEmpty()) {
      return policy.prioritize(self, peers, replicated, block, wanted);
    }
    Set<String> taken = new java.util.HashSet<>();
    taken.add(null); // An executor that has no store yet.
    taken.add(stores.get(self.executorId()));
    CollectionConverters.asJava(replicated)
        .forEach(peer -> taken.add(stores.get(peer.executorId())));

    List<BlockManagerId> eligible = new ArrayList<>(CollectionConverters.asJava(peers));
    Collections.shuffle(eligible);
    eligible.removeIf(peer -> !taken.add(stores.get(peer.executorId())));
    return policy.prioritize(
        self, CollectionConverters.asScala(eligible).toList(), replicated, block, wanted);
  }
}
