package spillway.spark;

import java.util.List;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.storage.StorageLevel;
import scala.collection.Iterator;
import scala.reflect.ClassTag;
import spillway.spark.columns.Scala;

/**
 * A DataFrame's cache. The scheduler and the UI take it for persisted, and find its tickets. The
 * superclass does not, so every task calls compute, where a block that is gone still has a lineage.
 */
final class CachedRdd extends RDD<CachedBatch> {
  private static final long serialVersionUID = 1;
  private static final String TABLE = "In-memory table ";

  private final EncodedRdd encoded;
  private final transient Counter counter;
  private final transient Registry registry = Registry.get();
  private volatile StorageLevel level = StorageLevel.NONE();
  private volatile Cache cache; // Null unless it is persisted.

  CachedRdd(EncodedRdd encoded, Counter counter) {
    super(encoded, ClassTag.apply(CachedBatch.class));
    this.encoded = encoded;
    this.counter = counter;
  }

  @Override
  public RDD<CachedBatch> persist(StorageLevel wanted) {
    if (wanted.isValid()) {
      cache = Cache.of(registry.application, id(), partitions().length, wanted);
      registry.add(cache, counter);
      level = wanted;
      context().persistRDD(this);
      Scala.optional(context().cleaner()).ifPresent(cleaner -> cleaner.registerRDDForCleanup(this));
    }
    return this;
  }

  /** Spark names it just after it has persisted it, and before any task has run. */
  @Override
  public RDD<CachedBatch> setName(String name) {
    if (cache != null && name() == null && name.startsWith(TABLE)) {
      cache = cache.ofTable(name.substring(TABLE.length()));
      registry.add(cache, counter);
    }
    return super.setName(name);
  }

  @Override
  public RDD<CachedBatch> unpersist(boolean blocking) {
    cache = null;
    level = StorageLevel.NONE();
    var removal = registry.remove(id());
    super.unpersist(blocking);
    if (blocking) {
      removal.join();
    }
    return this;
  }

  @Override
  public StorageLevel getStorageLevel() {
    return level;
  }

  @Override
  public Partition[] getPartitions() {
    return encoded.partitions();
  }

  @Override
  public scala.collection.immutable.List<String> getPreferredLocations(Partition partition) {
    return Scala.list(registry.locations(id(), partition.index()));
  }

  /** Caches the partition at once, as Spark's jobs that only fill a cache do not read it. */
  @Override
  public Iterator<CachedBatch> compute(Partition partition, TaskContext task) {
    if (cache == null) {
      return encoded.encoder(partition, task).forScan(List.of());
    }
    return new Placement(cache, partition.index(), task, () -> encoded.encoder(partition, task))
        .batches();
  }
}
