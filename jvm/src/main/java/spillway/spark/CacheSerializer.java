package spillway.spark;

import java.io.Serializable;
import java.util.Collections;
import java.util.List;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.types.DataTypeUtils;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.columnar.SimpleMetricsCachedBatchSerializer;
import org.apache.spark.sql.execution.columnar.ArrowCachedBatchSerializer;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.storage.StorageLevel;
import scala.Function1;
import scala.Option;
import scala.collection.Iterator;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;

/** The value of spark.sql.cache.serializer. It keeps DataFrames' caches in the host's store. */
public final class CacheSerializer extends SimpleMetricsCachedBatchSerializer {
  private static final long serialVersionUID = 1;

  @Override
  public boolean supportsColumnarInput(Seq<Attribute> schema) {
    return false;
  }

  @Override
  public RDD<CachedBatch> convertColumnarBatchToCachedBatch(
      RDD<ColumnarBatch> input, Seq<Attribute> schema, StorageLevel level, SQLConf conf) {
    throw new IllegalStateException("Spillway caches rows, as supportsColumnarInput says");
  }

  @Override
  public RDD<CachedBatch> convertInternalRowToCachedBatch(
      RDD<InternalRow> input, Seq<Attribute> schema, StorageLevel level, SQLConf conf) {
    ArrowCachedBatchSerializer.checkSupportedSchema(schema);
    return new EncodedRdd(input, table(schema, conf));
  }

  @Override
  public boolean supportsColumnarOutput(StructType schema) {
    return true;
  }

  @Override
  public Option<Seq<String>> vectorTypes(Seq<Attribute> attributes, SQLConf conf) {
    List<String> types = Collections.nCopies(attributes.size(), ArrowColumn.class.getName());
    return Option.apply(CollectionConverters.asScala(types).toList());
  }

  @Override
  public RDD<ColumnarBatch> convertCachedBatchToColumnarBatch(
      RDD<CachedBatch> input, Seq<Attribute> cached, Seq<Attribute> selected, SQLConf conf) {
    Table table = table(cached, conf);
    int[] columns = positions(selected, cached);
    return map(input, ColumnarBatch.class, batches -> new Scan(table, columns).columnar(batches));
  }

  @Override
  public RDD<InternalRow> convertCachedBatchToInternalRow(
      RDD<CachedBatch> input, Seq<Attribute> cached, Seq<Attribute> selected, SQLConf conf) {
    Table table = table(cached, conf);
    int[] columns = positions(selected, cached);
    return map(input, InternalRow.class, batches -> new Scan(table, columns).rows(batches));
  }

  private interface Reading<T>
      extends Function1<Iterator<CachedBatch>, Iterator<T>>, Serializable {}

  private static <T> RDD<T> map(RDD<CachedBatch> input, Class<T> type, Reading<T> reading) {
    return input.mapPartitionsInternal(reading, false, ClassTag.apply(type));
  }

  private static Table table(Seq<Attribute> columns, SQLConf conf) {
    return new Table(
        DataTypeUtils.fromAttributes(columns), conf.sessionLocalTimeZone(), conf.columnBatchSize());
  }

  private static int[] positions(Seq<Attribute> selected, Seq<Attribute> cached) {
    var ids = CollectionConverters.asJava(cached).stream().map(Attribute::exprId).toList();
    return CollectionConverters.asJava(selected).stream()
        .mapToInt(column -> ids.indexOf(column.exprId()))
        .toArray();
  }
}
