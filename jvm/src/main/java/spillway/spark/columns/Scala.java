package spillway.spark.columns;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import scala.Option;
import scala.collection.Iterable;
import scala.collection.Iterator;
import scala.collection.immutable.$colon$colon;
import scala.collection.immutable.List$;

/** Scala's collections as Java's, and back. Scala 2.12 and 2.13 share no converters. */
public final class Scala {
  private Scala() {}

  /** Returns a copy. */
  public static <T> scala.collection.immutable.List<T> list(List<? extends T> items) {
    scala.collection.immutable.List<T> list = List$.MODULE$.empty();
    for (var rest = items.listIterator(items.size()); rest.hasPrevious(); ) {
      list = new $colon$colon<>(rest.previous(), list);
    }
    return list;
  }

  /** Returns a stream of a copy. */
  public static <T> Stream<T> stream(Iterable<T> items) {
    Stream.Builder<T> copy = Stream.builder();
    for (Iterator<T> rest = items.iterator(); rest.hasNext(); ) {
      copy.add(rest.next());
    }
    return copy.build();
  }

  /** Returns the same value, or none. */
  public static <T> Optional<T> optional(Option<T> option) {
    return option.isDefined() ? Optional.of(option.get()) : Optional.empty();
  }
}
