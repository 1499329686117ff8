package spillway.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.zip.CRC32C;

/**
 * The index that follows a block's stripes. It ends with where it begins, and a checksum that
 * covers the block's name, so that a block that is cut short, or is another's, is never read.
 */
final class Footer {
  private static final int TRAILER = Long.BYTES + Integer.BYTES;

  interface Bytes {
    ByteBuffer read(long offset, int length);
  }

  private Footer() {}

  static ByteBuffer encode(String name, List<Stripe> stripes, long offset) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(bytes);
    out.writeInt(stripes.size());
    for (Stripe stripe : stripes) {
      out.writeLong(stripe.start());
      writeInts(out, stripe.rows());
      for (long size : stripe.plainBytes()) {
        out.writeLong(size);
      }
      writeInts(out, stripe.bounds());
    }
    out.writeLong(offset);
    out.writeInt(checksum(name, ByteBuffer.wrap(bytes.toByteArray())));
    return ByteBuffer.wrap(bytes.toByteArray());
  }

  /** Returns nothing if the block is not one that was written whole under this name. */
  static Optional<List<Stripe>> decode(String name, long size, Bytes block) {
    if (size < TRAILER) {
      return Optional.empty();
    }
    ByteBuffer trailer = block.read(size - TRAILER, TRAILER);
    long offset = trailer.getLong();
    if (offset < 0 || offset > size - TRAILER || size - offset > Integer.MAX_VALUE) {
      return Optional.empty();
    }
    ByteBuffer in = block.read(offset, (int) (size - offset) - Integer.BYTES);
    if (checksum(name, in.duplicate()) != trailer.getInt()) {
      return Optional.empty();
    }
    List<Stripe> stripes = new ArrayList<>();
    for (int left = in.getInt(); left > 0; left--) {
      long start = in.getLong();
      int[] rows = readInts(in);
      long[] plainBytes = new long[rows.length];
      Arrays.setAll(plainBytes, batch -> in.getLong());
      stripes.add(new Stripe(start, rows, plainBytes, readInts(in)));
    }
    return Optional.of(stripes);
  }

  private static int checksum(String name, ByteBuffer bytes) {
    CRC32C checksum = new CRC32C();
    checksum.update(name.getBytes(UTF_8));
    checksum.update(bytes);
    return (int) checksum.getValue();
  }

  private static void writeInts(DataOutputStream out, int[] numbers) throws IOException {
    out.writeInt(numbers.length);
    for (int number : numbers) {
      out.writeInt(number);
    }
  }

  private static int[] readInts(ByteBuffer in) {
    int[] numbers = new int[in.getInt()];
    Arrays.setAll(numbers, index -> in.getInt());
    return numbers;
  }
}
