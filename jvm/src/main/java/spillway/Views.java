package spillway;

import java.util.AbstractList;
import java.util.Optional;
import java.util.RandomAccess;

/**
 * What {@link Client#getMany} found for each of its names, in order. Closing it closes them all.
 */
public final class Views extends AbstractList<Optional<View>>
    implements RandomAccess, AutoCloseable {
  private final View[] views;

  /** Null stands for a miss. */
  Views(View[] views) {
    this.views = views;
  }

  @Override
  public Optional<View> get(int index) {
    return Optional.ofNullable(views[index]);
  }

  @Override
  public int size() {
    return views.length;
  }

  @Override
  public void close() {
    for (View view : views) {
      if (view != null) {
        view.close();
      }
    }
  }
}
