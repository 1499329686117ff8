package spillway.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import spillway.Level;

/**
 * One cached DataFrame, which is a group in each store with a block for each partition.
 *
 * @param prefix sets this application's names apart from all others', and may name a table
 * @param level that of each copy
 */
record Cache(String prefix, int rdd, int partitions, Level level, int copies)
    implements Serializable {
  private static final int LONGEST_LABEL = 64; // In bytes, so that two fit in a name.

  static Cache of(String prefix, int rdd, int partitions, StorageLevel level) {
    return new Cache(prefix, rdd, partitions, levelOfOneCopy(level), level.replication());
  }

  private static Level levelOfOneCopy(StorageLevel level) {
    if (level.useOffHeap()) {
      return Level.OFF_HEAP;
    }
    if (!level.useMemory()) {
      return Level.DISK_ONLY;
    }
    return level.useDisk() ? Level.MEMORY_AND_DISK_SER : Level.MEMORY_ONLY_SER;
  }

  /** Makes a user's text fit to be a part of a name. */
  static String label(String text) {
    CharBuffer printable = CharBuffer.wrap(text.replaceAll("\\p{C}", "_"));
    UTF_8.newEncoder().encode(printable, ByteBuffer.allocate(LONGEST_LABEL), true);
    return printable.flip().toString();
  }

  Cache ofTable(String table) {
    return new Cache(prefix + "/" + label(table), rdd, partitions, level, copies);
  }

  /** The form in which it travels between processes. */
  String encode() {
    return rdd + " " + partitions + " " + level + " " + copies + " " + prefix;
  }

  static Cache decode(String text) {
    String[] fields = text.split(" ", 5);
    return new Cache(
        fields[4],
        Integer.parseInt(fields[0]),
        Integer.parseInt(fields[1]),
        Level.valueOf(fields[2]),
        Integer.parseInt(fields[3]));
  }

  String group() {
    return prefix + "/rdd_" + rdd;
  }

  String block(int partition) {
    return group() + "_" + partition;
  }

  RDDBlockId ticket(int partition) {
    return new RDDBlockId(rdd, partition);
  }
}
