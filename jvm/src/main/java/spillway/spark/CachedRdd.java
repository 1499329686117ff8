package spillway.spark;

import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.storage.StorageLevel;
import scala.Function2;
import scala.collection.Iterator;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;

/**
 * A DataFrame's cache. The scheduler and the UI take it for persisted, and find its tickets. The
 * superclass does not, so every task calls compute, where a block that is gone still has a lineage.
 */
final class CachedRdd extends RDD<CachedBatch> {
  private static final long serialVersionUID = 1;

  private final EncodedRdd encoded;
  private final Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> counter;
  private final transient Registry registry = Registry.get();
  private volatile StorageLevel level = StorageLevel.NONE();
  private volatile Cache cache; // Null unless it is persisted.

  CachedRdd(
      EncodedRdd encoded, Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> counter) {
    super(encoded, ClassTag.apply(CachedBatch.class));
    this.encoded = encoded;
    this.counter = counter;
  }

  @Override
  public RDD<CachedBatch> persist(StorageLevel wanted) {
    if (wanted.isValid()) {
      cache = registry.add(id(), partitions().length, wanted);
      level = wanted;
      context().persistRDD(this);
      CollectionConverters.asJava(context().cleaner().toList())
          .forEach(cleaner -> cleaner.registerRDDForCleanup(this));
    }
    return this;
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
  public Seq<String> getPreferredLocations(Partition partition) {
    return CollectionConverters.asScala(registry.locations(id(), partition.index())).toList();
  }

  /** Caches the partition at once, as Spark's jobs that only fill a cache do not read it. */
  @Override
  public Iterator<CachedBatch> compute(Partition partition, TaskContext task) {
    int index = partition.index();
    if (cache == null) {
      return counter.apply(index, encoded.compute(partition, task));
    }
    return new Placement(
            cache,
            index,
            task,
            () -> encoded.encoder(partition, task),
            batches -> counter.apply(index, batches))
        .batches();
  }
}
