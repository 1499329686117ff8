package spillway.spark;

import java.io.Serializable;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import scala.Function1;
import scala.Function2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;
import spillway.spark.columns.CachedColumn;
import spillway.spark.columns.Filter;
import spillway.spark.columns.Scan;

/** The value of spark.sql.cache.serializer. It keeps DataFrames' caches in the host's store. */
@SuppressWarnings("unchecked") // For the vectorTypes that it inherits.
public final class CacheSerializer extends Versions.Serializer {
  private static final long serialVersionUID = 1;

  @Override
  RDD<CachedBatch> encode(RDD<InternalRow> input, List<Attribute> schema, SQLConf conf) {
    return new EncodedRdd(input, typesOf(schema), conf.columnBatchSize());
  }

  @Override
  Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> filter(
      List<Expression> predicates, List<Attribute> cached) {
    return new Filter(predicates, cached, filterByStatistics(predicates, cached));
  }

  @Override
  public boolean supportsColumnarOutput(StructType schema) {
    return Arrays.stream(schema.fields()).allMatch(field -> CachedColumn.serves(field.dataType()));
  }

  @Override
  List<String> vectorClasses(int count) {
    return Collections.nCopies(count, CachedColumn.class.getName());
  }

  @Override
  RDD<ColumnarBatch> columnar(
      RDD<CachedBatch> input, List<Attribute> cached, List<Attribute> selected) {
    DataType[] types = typesOf(selected);
    int[] columns = positions(selected, cached);
    return map(input, ColumnarBatch.class, batches -> new Scan(types, columns).columnar(batches));
  }

  @Override
  RDD<InternalRow> rows(RDD<CachedBatch> input, List<Attribute> cached, List<Attribute> selected) {
    DataType[] types = typesOf(selected);
    int[] columns = positions(selected, cached);
    return map(input, InternalRow.class, batches -> new Scan(types, columns).rows(batches));
  }

  private interface Reading<T>
      extends Function1<Iterator<CachedBatch>, Iterator<T>>, Serializable {}

  private static <T> RDD<T> map(RDD<CachedBatch> input, Class<T> type, Reading<T> reading) {
    return input.mapPartitionsInternal(reading, false, ClassTag.apply(type));
  }

  private static DataType[] typesOf(List<Attribute> columns) {
    return columns.stream().map(Attribute::dataType).toArray(DataType[]::new);
  }

  private static int[] positions(List<Attribute> selected, List<Attribute> cached) {
    var ids = cached.stream().map(Attribute::exprId).toList();
    return selected.stream().mapToInt(column -> ids.indexOf(column.exprId())).toArray();
  }
}
