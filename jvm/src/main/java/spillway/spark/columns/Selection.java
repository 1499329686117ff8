package spillway.spark.columns;

/**
 * Some of a batch's rows.
 *
 * @param indices in ascending order, and of no meaning if all are selected
 */
record Selection(int total, int count, int[] indices) {
  static Selection all(int total) {
    return new Selection(total, total, null);
  }

  boolean isAll() {
    return count == total;
  }

  /** Given a value for each row, leaves those of the selected ones at the start. */
  void compact(long[] values) {
    for (int i = 0; i < count && !isAll(); i++) {
      values[i] = values[indices[i]];
    }
  }

  /** Given 1 or 0 for each selected row, keeps those with 1. The array may be this one's own. */
  Selection where(long[] passes, int[] into) {
    int kept = 0;
    boolean isAll = isAll();
    for (int i = 0; i < count; i++) {
      into[kept] = isAll ? i : indices[i];
      kept += (int) passes[i]; // No branch, as it could go each way at random.
    }
    return new Selection(total, kept, into);
  }
}
