package spillway;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** How a block is kept. Immutable: start from {@link #DEFAULT}. */
public final class PutOptions {
  public static final PutOptions DEFAULT = new PutOptions(Level.DEFAULT, 0, null, 0);

  private static final int OWNED = 1;
  private static final int REPLACE = 2;

  final Level level;
  final int flags;
  final byte[] group; // Null for none.
  final long ttlMillis;

  private PutOptions(Level level, int flags, byte[] group, long ttlMillis) {
    this.level = Objects.requireNonNull(level);
    this.flags = flags;
    this.group = group;
    this.ttlMillis = ttlMillis;
  }

  /** Whether the block may be in memory, on disk, or both. */
  public PutOptions level(Level level) {
    return new PutOptions(level, flags, group, ttlMillis);
  }

  /** A block never evicts its own group. */
  public PutOptions group(String group) {
    return new PutOptions(level, flags, Native.utf8(group), ttlMillis);
  }

  /** The block goes when its client detaches or dies. */
  public PutOptions owned() {
    return new PutOptions(level, flags | OWNED, group, ttlMillis);
  }

  /** The block takes the place of any that has its name. */
  public PutOptions replace() {
    return new PutOptions(level, flags | REPLACE, group, ttlMillis);
  }

  /** The block expires this long after it is sealed. */
  public PutOptions ttl(Duration ttl) {
    long millis = TimeUnit.MILLISECONDS.convert(ttl);
    if (millis <= 0) {
      throw new SpillwayException(
          SpillwayException.Code.INVALID_ARGUMENT, "a ttl must be 1 ms or more, and is " + ttl);
    }
    return new PutOptions(level, flags, group, millis);
  }
}
