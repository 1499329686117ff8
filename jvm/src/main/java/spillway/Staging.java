package spillway;

import java.nio.ByteBuffer;

/** Direct memory for a stream's calls, as C may block while the collector moves the heap. */
final class Staging {
  private static final int SIZE = 64 << 10;

  private ByteBuffer buffer;

  /** Returns what remains of a direct buffer, or room for the next piece of any other. */
  ByteBuffer pieceOf(ByteBuffer user) {
    if (user.isDirect()) {
      return user.slice();
    }
    if (buffer == null) {
      buffer = ByteBuffer.allocateDirect(SIZE);
    }
    return buffer.slice(0, Math.min(SIZE, user.remaining()));
  }
}
