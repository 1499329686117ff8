package spillway.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockReplicationPolicy;
import org.apache.spark.storage.RDDBlockId;
import scala.collection.mutable.HashSet;
import spillway.spark.columns.Scala;

/**
 * Lets Spark's own policy choose only among peers in whose stores a replica would be a new copy.
 */
final class DistinctStores extends Versions.Policy {
  private final BlockReplicationPolicy policy;
  private final Host host;

  DistinctStores(BlockReplicationPolicy policy, Host host) {
    this.policy = policy;
    this.host = host;
  }

  @Override
  scala.collection.immutable.List<BlockManagerId> choose(
      BlockManagerId self,
      List<BlockManagerId> peers,
      HashSet<BlockManagerId> replicated,
      BlockId block,
      int wanted) {
    Map<String, String> stores =
        block instanceof RDDBlockId id ? host.driver.storesFor(id.rddId()) : Map.of();
    if (stores.isEmpty()) {
      return policy.prioritize(self, Scala.list(peers), replicated, block, wanted);
    }
    Set<String> taken = new java.util.HashSet<>();
    taken.add(null); // An executor that has yet to report.
    taken.add(Attachment.NO_STORE);
    taken.add(stores.get(self.executorId()));
    Scala.stream(replicated).forEach(peer -> taken.add(stores.get(peer.executorId())));

    List<BlockManagerId> eligible = new ArrayList<>(peers);
    Collections.shuffle(eligible);
    eligible.removeIf(peer -> !taken.add(stores.get(peer.executorId())));
    if (Versions.isMigrating() && (host.handOver((RDDBlockId) block) || eligible.isEmpty())) {
      replicated.add(self); // Spark lets the executor go once it counts one more holder.
      eligible.clear();
    }
    return eligible.isEmpty()
        ? Scala.list(eligible)
        : policy.prioritize(self, Scala.list(eligible), replicated, block, wanted);
  }
}
