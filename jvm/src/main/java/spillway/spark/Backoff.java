package spillway.spark;

import java.time.Duration;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;

/** Once a kind of call has timed out, spares other tasks the same wait for a while. */
final class Backoff {
  private static final Duration LENGTH = Duration.ofMinutes(1);

  private volatile long endsAt = System.nanoTime();

  void note(Throwable failure) {
    if (failure instanceof SpillwayException e && e.code() == Code.TIMED_OUT) {
      endsAt = System.nanoTime() + LENGTH.toNanos();
    }
  }

  boolean isOn() {
    return endsAt - System.nanoTime() > 0;
  }
}
