package spillway;

import java.nio.ByteBuffer;

/** Direct memory, borrowed for a call, as C may block while the collector moves the heap. */
final class Scratch implements AutoCloseable {
  static final int SIZE = 64 << 10;

  private static final Recycler<Scratch> IDLE = new Recycler<>();

  final ByteBuffer bytes = ByteBuffer.allocateDirect(SIZE);
  final long address = Native.addressOf(bytes);
  private final Recycler.Stripe<Scratch> home;

  private Scratch(Recycler.Stripe<Scratch> home) {
    this.home = home;
  }

  static Scratch borrow() {
    Recycler.Stripe<Scratch> home = IDLE.ofThisThread();
    Scratch spare = home.take();
    return spare != null ? spare : new Scratch(home);
  }

  /** Returns what remains of a direct buffer, or room for the next piece of any other. */
  ByteBuffer pieceOf(ByteBuffer user) {
    return user.isDirect() ? user.slice() : bytes.slice(0, Math.min(SIZE, user.remaining()));
  }

  @Override
  public void close() {
    home.keep(this);
  }
}
