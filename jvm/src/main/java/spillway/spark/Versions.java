package spillway.spark;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Field;
import java.util.List;
import java.util.Properties;
import java.util.function.Supplier;
import org.apache.spark.TaskContext$;
import org.apache.spark.TaskContextImpl;
import org.apache.spark.package$;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.columnar.SimpleMetricsCachedBatchSerializer;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockReplicationPolicy;
import org.apache.spark.storage.StorageLevel;
import scala.Function1;
import scala.Function2;
import scala.Option;
import scala.collection.Iterator;
import scala.collection.Seq;
import scala.collection.mutable.HashSet;
import scala.reflect.ClassTag;
import spillway.spark.columns.Scala;

/**
 * All that differs between Spark's versions, or that Spark keeps private.
 *
 * <p>A method that overrides one of Spark's in only some versions has no Override. In particular,
 * Scala's Seq is collection.Seq in 2.12 and immutable.Seq in 2.13, so such methods come in pairs.
 */
final class Versions {
  private Versions() {}

  /** Throws unless this jar was built for that Spark. */
  static void require(String spark) {
    Properties built = new Properties();
    try (InputStream in = Versions.class.getResourceAsStream("versions.properties")) {
      built.load(in);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    List<String> releases = List.of(built.getProperty("spark").split(", "));
    String scala = scala();
    if (releases.stream().noneMatch(release -> spark.startsWith(release + "."))
        || !scala.startsWith(built.getProperty("scala") + ".")) {
      throw new IllegalStateException(
          ("this is Spark %s on Scala %s, and this Spillway jar is for Spark %s on Scala %s."
                  + " Spark 3.5 needs spillway-spark-3.5.jar, and 4.x spillway-spark.jar")
              .formatted(spark, scala, built.getProperty("spark"), built.getProperty("scala")));
    }
  }

  private static String scala() {
    return scala.util.Properties.versionNumberString();
  }

  /** Spark's setting for the policy is read before any jar from --jars is loaded. */
  static void wrapPolicy(
      BlockManager blockManager, Function1<BlockReplicationPolicy, BlockReplicationPolicy> wrap) {
    try {
      Field field = accessible(BlockManager.class, "blockReplicationPolicy");
      field.set(blockManager, wrap.apply((BlockReplicationPolicy) field.get(blockManager)));
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("this Spark's block manager is not the usual one", e);
    }
  }

  /** Whether this thread is moving blocks off an executor that is being decommissioned. */
  static boolean isMigrating() {
    return Thread.currentThread().getName().startsWith("block-manager-decommission-rdd");
  }

  /** Spark's counter acts at the end of the current task, and in 4.2 goes by its partition. */
  static void runAsTask(int partition, boolean isRepeat, Supplier<Iterator<CachedBatch>> counted) {
    TaskContextImpl task = TaskContext$.MODULE$.empty();
    try {
      accessible(TaskContextImpl.class, "partitionId").setInt(task, partition);
      TaskContext$.MODULE$.setTaskContext(task);
      counted.get().size();
      // Before 4.2 the rows are counted by now, and the end would count one partition more.
      if (!isRepeat || package$.MODULE$.SPARK_VERSION().compareTo("4.2") > 0) {
        task.markTaskCompleted(Option.empty());
      }
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("this Spark's task context is not the usual one", e);
    } finally {
      TaskContext$.MODULE$.unset();
    }
  }

  private static Field accessible(Class<?> type, String name) throws NoSuchFieldException {
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }

  /** Spark maps the batches through a counter of rows and bytes, and persists the result. */
  @SuppressWarnings("unchecked")
  abstract static class RddToCount extends RDD<CachedBatch> {
    private static final long serialVersionUID = 1;

    RddToCount(RDD<?> parent) {
      super(parent, ClassTag.apply(CachedBatch.class));
    }

    abstract RDD<CachedBatch> countedBy(Counter counter);

    private <U> RDD<U> with(Function2<Object, Iterator<CachedBatch>, Iterator<U>> counter) {
      return (RDD<U>)
          countedBy(
              new Counter(
                  (partition, batches) ->
                      (Iterator<CachedBatch>) counter.apply(partition, batches)));
    }

    /** In the first releases of 3.5. */
    @Override
    public <U> RDD<U> map(Function1<CachedBatch, U> counter, ClassTag<U> type) {
      return with((partition, batches) -> batches.map(counter));
    }

    /** Up to 4.2. */
    @Override
    public <U> RDD<U> mapPartitionsInternal(
        Function1<Iterator<CachedBatch>, Iterator<U>> counter,
        boolean preservesPartitioning,
        ClassTag<U> type) {
      return with((partition, batches) -> counter.apply(batches));
    }

    /** In 4.3. */
    public <U> RDD<U> mapPartitionsWithIndexInternal(
        Function2<Object, Iterator<CachedBatch>, Iterator<U>> counter,
        boolean preservesPartitioning,
        boolean isOrderSensitive,
        boolean preservesSizes,
        ClassTag<U> type) {
      return with(counter);
    }
  }

  /** Spark's policy for replicas, with Java's lists. */
  abstract static class Policy implements BlockReplicationPolicy {
    abstract scala.collection.immutable.List<BlockManagerId> choose(
        BlockManagerId self,
        List<BlockManagerId> peers,
        HashSet<BlockManagerId> replicated,
        BlockId block,
        int wanted);

    public scala.collection.immutable.List<BlockManagerId> prioritize(
        BlockManagerId self,
        Seq<BlockManagerId> peers,
        HashSet<BlockManagerId> replicated,
        BlockId block,
        int wanted) {
      return choose(self, list(peers), replicated, block, wanted);
    }

    public scala.collection.immutable.List<BlockManagerId> prioritize(
        BlockManagerId self,
        scala.collection.immutable.Seq<BlockManagerId> peers,
        HashSet<BlockManagerId> replicated,
        BlockId block,
        int wanted) {
      return choose(self, list(peers), replicated, block, wanted);
    }
  }

  /** Spark's serializer of caches, with Java's lists. It takes only rows. */
  @SuppressWarnings({"rawtypes", "unchecked"}) // An Option of either Seq.
  abstract static class Serializer extends SimpleMetricsCachedBatchSerializer {
    private static final long serialVersionUID = 1;

    abstract RDD<CachedBatch> encode(RDD<InternalRow> input, List<Attribute> schema, SQLConf conf);

    abstract Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> filter(
        List<Expression> predicates, List<Attribute> cached);

    abstract RDD<ColumnarBatch> columnar(
        RDD<CachedBatch> input, List<Attribute> cached, List<Attribute> selected);

    abstract RDD<InternalRow> rows(
        RDD<CachedBatch> input, List<Attribute> cached, List<Attribute> selected);

    abstract List<String> vectorClasses(int count);

    final Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> filterByStatistics(
        List<Expression> predicates, List<Attribute> cached) {
      return super.buildFilter(Scala.<Expression>list(predicates), Scala.<Attribute>list(cached));
    }

    public boolean supportsColumnarInput(Seq<Attribute> schema) {
      return false;
    }

    public boolean supportsColumnarInput(scala.collection.immutable.Seq<Attribute> schema) {
      return false;
    }

    public RDD<CachedBatch> convertColumnarBatchToCachedBatch(
        RDD<ColumnarBatch> input, Seq<Attribute> schema, StorageLevel level, SQLConf conf) {
      throw new IllegalStateException("Spillway caches rows, as supportsColumnarInput says");
    }

    public RDD<CachedBatch> convertColumnarBatchToCachedBatch(
        RDD<ColumnarBatch> input,
        scala.collection.immutable.Seq<Attribute> schema,
        StorageLevel level,
        SQLConf conf) {
      return convertColumnarBatchToCachedBatch(input, (Seq<Attribute>) schema, level, conf);
    }

    public RDD<CachedBatch> convertInternalRowToCachedBatch(
        RDD<InternalRow> input, Seq<Attribute> schema, StorageLevel level, SQLConf conf) {
      return encode(input, list(schema), conf);
    }

    public RDD<CachedBatch> convertInternalRowToCachedBatch(
        RDD<InternalRow> input,
        scala.collection.immutable.Seq<Attribute> schema,
        StorageLevel level,
        SQLConf conf) {
      return encode(input, list(schema), conf);
    }

    public Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> buildFilter(
        Seq<Expression> predicates, Seq<Attribute> cached) {
      return filter(list(predicates), list(cached));
    }

    public Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> buildFilter(
        scala.collection.immutable.Seq<Expression> predicates,
        scala.collection.immutable.Seq<Attribute> cached) {
      return filter(list(predicates), list(cached));
    }

    public Option vectorTypes(Seq<Attribute> attributes, SQLConf conf) {
      return Option.apply(Scala.list(vectorClasses(attributes.size())));
    }

    public Option vectorTypes(scala.collection.immutable.Seq<Attribute> attributes, SQLConf conf) {
      return vectorTypes((Seq<Attribute>) attributes, conf);
    }

    public RDD<ColumnarBatch> convertCachedBatchToColumnarBatch(
        RDD<CachedBatch> input, Seq<Attribute> cached, Seq<Attribute> selected, SQLConf conf) {
      return columnar(input, list(cached), list(selected));
    }

    public RDD<ColumnarBatch> convertCachedBatchToColumnarBatch(
        RDD<CachedBatch> input,
        scala.collection.immutable.Seq<Attribute> cached,
        scala.collection.immutable.Seq<Attribute> selected,
        SQLConf conf) {
      return columnar(input, list(cached), list(selected));
    }

    public RDD<InternalRow> convertCachedBatchToInternalRow(
        RDD<CachedBatch> input, Seq<Attribute> cached, Seq<Attribute> selected, SQLConf conf) {
      return rows(input, list(cached), list(selected));
    }

    public RDD<InternalRow> convertCachedBatchToInternalRow(
        RDD<CachedBatch> input,
        scala.collection.immutable.Seq<Attribute> cached,
        scala.collection.immutable.Seq<Attribute> selected,
        SQLConf conf) {
      return rows(input, list(cached), list(selected));
    }
  }

  private static <T> List<T> list(Seq<T> items) {
    return Scala.stream(items).toList();
  }
}
