package spillway.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.zip.CRC32C;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;

/**
 * The index that follows a block's Arrow stream. It ends with where it begins, and a checksum that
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
      writeLongs(out, stripe.rowCounts());
      writeLongs(out, stripe.nullCounts());
      writeLongs(out, stripe.offsets());
      writeLongs(out, stripe.lengths());
      out.writeInt(stripe.slices().size());
      for (Stripe.Slice slice : stripe.slices()) {
        out.writeInt(slice.firstRow());
        out.writeInt(slice.rows());
        out.writeInt(slice.statistics().numFields());
        out.writeInt(slice.statistics().getSizeInBytes());
        out.write(slice.statistics().getBytes());
      }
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
      stripes.add(
          new Stripe(readLongs(in), readLongs(in), readLongs(in), readLongs(in), readSlices(in)));
    }
    return Optional.of(stripes);
  }

  private static int checksum(String name, ByteBuffer bytes) {
    CRC32C checksum = new CRC32C();
    checksum.update(name.getBytes(UTF_8));
    checksum.update(bytes);
    return (int) checksum.getValue();
  }

  private static void writeLongs(DataOutputStream out, long[] numbers) throws IOException {
    out.writeInt(numbers.length);
    for (long number : numbers) {
      out.writeLong(number);
    }
  }

  private static long[] readLongs(ByteBuffer in) {
    long[] numbers = new long[in.getInt()];
    for (int i = 0; i < numbers.length; i++) {
      numbers[i] = in.getLong();
    }
    return numbers;
  }

  private static List<Stripe.Slice> readSlices(ByteBuffer in) {
    List<Stripe.Slice> slices = new ArrayList<>();
    for (int left = in.getInt(); left > 0; left--) {
      slices.add(new Stripe.Slice(in.getInt(), in.getInt(), readRow(in)));
    }
    return slices;
  }

  private static UnsafeRow readRow(ByteBuffer in) {
    UnsafeRow row = new UnsafeRow(in.getInt());
    byte[] bytes = new byte[in.getInt()];
    in.get(bytes);
    row.pointTo(bytes, bytes.length);
    return row;
  }
}
