package spillway.spark;

import java.io.Serializable;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import spillway.Level;

/**
 * One cached DataFrame, which is a group in each store with a block for each partition.
 *
 * @param application sets this application's names apart from all others'
 * @param level that of each copy
 */
record Cache(String application, int rdd, int partitions, Level level, int copies)
    implements Serializable {
  static Cache of(String application, int rdd, int partitions, StorageLevel level) {
    return new Cache(application, rdd, partitions, levelOfOneCopy(level), level.replication());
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

  /** The form in which it travels between processes. */
  String encode() {
    return rdd + " " + partitions + " " + level + " " + copies + " " + application;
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
    return application + "/rdd_" + rdd;
  }

  String block(int partition) {
    return group() + "_" + partition;
  }

  RDDBlockId ticket(int partition) {
    return new RDDBlockId(rdd, partition);
  }
}
