package spillway.spark.columns;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.catalyst.expressions.BinaryComparison;
import org.apache.spark.sql.catalyst.expressions.BindReferences;
import org.apache.spark.sql.catalyst.expressions.Contains;
import org.apache.spark.sql.catalyst.expressions.EndsWith;
import org.apache.spark.sql.catalyst.expressions.EqualNullSafe;
import org.apache.spark.sql.catalyst.expressions.EqualTo;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GreaterThan;
import org.apache.spark.sql.catalyst.expressions.GreaterThanOrEqual;
import org.apache.spark.sql.catalyst.expressions.In;
import org.apache.spark.sql.catalyst.expressions.InSet;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.IsNull;
import org.apache.spark.sql.catalyst.expressions.LessThan;
import org.apache.spark.sql.catalyst.expressions.LessThanOrEqual;
import org.apache.spark.sql.catalyst.expressions.Like;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.Not;
import org.apache.spark.sql.catalyst.expressions.Or;
import org.apache.spark.sql.catalyst.expressions.StartsWith;
import org.apache.spark.sql.catalyst.expressions.package$;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import spillway.spark.columns.Condition.Range;

/** Finds the conditions that Spark's predicates imply. */
final class Conditions {
  // These never throw, so they may see rows that an earlier predicate would have kept from them.
  private static final Set<Class<?>> HARMLESS =
      Set.of(
          AttributeReference.class,
          Literal.class,
          And.class,
          Or.class,
          Not.class,
          IsNull.class,
          IsNotNull.class,
          EqualTo.class,
          EqualNullSafe.class,
          LessThan.class,
          LessThanOrEqual.class,
          GreaterThan.class,
          GreaterThanOrEqual.class,
          In.class,
          InSet.class,
          StartsWith.class,
          EndsWith.class,
          Contains.class);

  private final Map<Integer, Range> ranges = new LinkedHashMap<>();
  private final List<Condition> others = new ArrayList<>();

  /** The predicate refers to no other column. */
  void add(Expression predicate, Attribute attribute, int column) {
    DataType type = attribute.dataType();
    if (predicate instanceof IsNull || predicate instanceof IsNotNull) {
      if (predicate.children().head() instanceof Attribute) {
        others.add(new Condition.Nullness(column, predicate instanceof IsNull));
      }
    } else if (!DictionaryBuilder.hasBounds(type)) {
      return;
    } else if (Form.of(type) != Form.BYTES) {
      addOfKeys(predicate, type, column);
    } else if (isHarmless(predicate)) {
      var schema = package$.MODULE$.AttributeSeq(Scala.list(List.of(attribute)));
      Expression bound = BindReferences.bindReference(predicate, schema, false);
      others.add(new Condition.OfEntries(column, type, bound));
    }
  }

  /** The cheapest come first. */
  List<Condition> toList() {
    return Stream.concat(ranges.values().stream(), others.stream()).toList();
  }

  private static boolean isHarmless(Expression expression) {
    boolean isPlainLike =
        expression instanceof Like like
            && like.right() instanceof Literal pattern
            && String.valueOf(pattern.value()).indexOf(like.escapeChar()) < 0;
    return (isPlainLike || HARMLESS.contains(expression.getClass()))
        && Scala.stream(expression.children()).allMatch(Conditions::isHarmless);
  }

  private void addOfKeys(Expression predicate, DataType type, int column) {
    if (predicate instanceof BinaryComparison comparison) {
      rangeOf(comparison, type, column)
          .ifPresent(range -> ranges.merge(column, range, Range::within));
    } else if (predicate instanceof Attribute) {
      ranges.merge(column, new Range(column, 1, 1), Range::within);
    } else if (predicate instanceof Not not && not.child() instanceof Attribute) {
      ranges.merge(column, new Range(column, 0, 0), Range::within);
    } else if (predicate instanceof InSet in && in.child() instanceof Attribute) {
      addOneOf(Scala.stream(in.hset()), type, column);
    } else if (predicate instanceof In in
        && in.value() instanceof Attribute
        && Scala.stream(in.list()).allMatch(Literal.class::isInstance)) {
      addOneOf(Scala.stream(in.list()).map(item -> ((Literal) item).value()), type, column);
    }
  }

  private void addOneOf(Stream<Object> values, DataType type, int column) {
    List<Optional<Range>> keys =
        values.filter(Objects::nonNull).map(value -> equalTo(value, type, column)).toList();
    if (!Form.of(type).isFloating() && keys.stream().allMatch(Optional::isPresent)) {
      others.add(
          new Condition.OneOf(
              column, keys.stream().mapToLong(key -> key.get().least()).sorted().toArray()));
    }
  }

  private static Optional<Range> rangeOf(BinaryComparison comparison, DataType type, int column) {
    boolean isMirrored = comparison.right() instanceof Attribute;
    Expression variable = isMirrored ? comparison.right() : comparison.left();
    Expression constant = isMirrored ? comparison.left() : comparison.right();
    if (!(variable instanceof Attribute && constant instanceof Literal literal)) {
      return Optional.empty();
    }
    boolean isEquality = comparison instanceof EqualTo || comparison instanceof EqualNullSafe;
    boolean isStrict = comparison instanceof LessThan || comparison instanceof GreaterThan;
    boolean isLess = comparison instanceof LessThan || comparison instanceof LessThanOrEqual;
    return equalTo(literal.value(), type, column)
        .map(same -> isEquality ? same : beyond(same, isLess != isMirrored, isStrict));
  }

  // At the end of all keys the sums wrap, and the range passes everything.
  private static Range beyond(Range same, boolean isBelow, boolean isStrict) {
    return isBelow
        ? new Range(same.column(), Long.MIN_VALUE, isStrict ? same.least() - 1 : same.greatest())
        : new Range(same.column(), isStrict ? same.greatest() + 1 : same.least(), Long.MAX_VALUE);
  }

  /** The keys that SQL takes for equal to a value: both zeroes are, and so are all NaNs. */
  private static Optional<Range> equalTo(Object value, DataType type, int column) {
    Form form = Form.of(type);
    if (form.isFloating() && value instanceof Number number) {
      double real = number.doubleValue();
      if (Double.isNaN(real)) {
        long infinity = keyOf(Double.POSITIVE_INFINITY, form);
        return Optional.of(new Range(column, infinity + 1, Long.MAX_VALUE));
      }
      return Optional.of(
          new Range(column, keyOf(real == 0 ? -0.0 : real, form), keyOf(real + 0.0, form)));
    }
    long key;
    if (value instanceof Boolean truth) {
      key = truth ? 1 : 0;
    } else if (value instanceof Number number) {
      key = number.longValue();
    } else if (value instanceof Decimal decimal
        && decimal.scale() == ((DecimalType) type).scale()) {
      key = decimal.toUnscaledLong();
    } else {
      return Optional.empty();
    }
    return Optional.of(new Range(column, key, key));
  }

  private static long keyOf(double real, Form form) {
    return form.keyOf(
        form == Form.FLOAT
            ? Float.floatToRawIntBits((float) real)
            : Double.doubleToRawLongBits(real));
  }
}
