package spillway.spark.columns;

import java.util.function.Supplier;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** One iterator, and then another that is made only then. Scala 2.12 and 2.13 share no such. */
public final class Chain<T> extends AbstractIterator<T> {
  private Iterator<? extends T> current;
  private Supplier<Iterator<? extends T>> rest;

  /** The supplier is called at most once. */
  public Chain(Iterator<? extends T> first, Supplier<Iterator<? extends T>> rest) {
    current = first;
    this.rest = rest;
  }

  @Override
  public boolean hasNext() {
    if (rest != null && !current.hasNext()) {
      current = rest.get();
      rest = null;
    }
    return current.hasNext();
  }

  @Override
  public T next() {
    hasNext();
    return current.next();
  }
}
