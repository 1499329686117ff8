package spillway.spark.columns;

import java.io.Serializable;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.types.DataType;
import scala.Function2;
import scala.collection.Iterator;

/** Skips whole batches by Spark's test of their statistics, and then rows by conditions. */
public final class Filter
    implements Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>>, Serializable {
  private static final long serialVersionUID = 1;

  private final DataType[] types;
  private final int[] columns;
  private final Condition[] conditions;

  @SuppressWarnings("serial") // Spark's closure is serializable.
  private final Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> skipper;

  /** The attributes are all the cached columns. */
  public Filter(
      List<Expression> predicates,
      List<Attribute> attributes,
      Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>> skipper) {
    this.skipper = skipper;
    types = attributes.stream().map(Attribute::dataType).toArray(DataType[]::new);
    var ids = attributes.stream().map(Attribute::exprId).toList();
    IntStream.Builder used = IntStream.builder();
    Conditions found = new Conditions();
    // What rand() gives a row depends on the rows before it.
    boolean maySelect = predicates.stream().allMatch(Expression::deterministic);
    for (Expression predicate : predicates) {
      List<Attribute> references = Scala.stream(predicate.references().toSeq()).toList();
      references.forEach(reference -> used.add(ids.indexOf(reference.exprId())));
      int column = references.size() == 1 ? ids.indexOf(references.get(0).exprId()) : -1;
      if (maySelect && column >= 0) {
        found.add(predicate, references.get(0), column);
      }
    }
    columns = used.build().filter(column -> column >= 0).distinct().toArray();
    conditions = found.toList().toArray(Condition[]::new);
  }

  @Override
  public Iterator<CachedBatch> apply(Object partition, Iterator<CachedBatch> batches) {
    if (columns.length == 0) {
      return batches;
    }
    Statistics statistics = new Statistics(types, columns);
    Selector selector = new Selector();
    return skipper
        .apply(partition, batches.map(batch -> statistics.describe((Batch) batch)))
        .filter(batch -> selector.select((Batch) batch));
  }

  private final class Selector {
    private long[] passes = {};
    private int[] indices = {};

    /** Returns whether any row is left. */
    boolean select(Batch batch) {
      Selection rows = batch.selection;
      if (indices.length < rows.total()) {
        passes = new long[rows.total()];
        indices = new int[rows.total()];
      }
      for (int i = 0; i < conditions.length && rows.count() != 0; i++) {
        ColumnChunk chunk = batch.chunk(conditions[i].column());
        if (chunk.hasValues() && conditions[i].test(chunk, rows, passes)) {
          rows = rows.where(passes, indices);
        }
      }
      batch.selection = rows;
      return rows.count() != 0;
    }
  }
}
