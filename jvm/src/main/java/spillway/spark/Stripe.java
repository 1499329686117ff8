package spillway.spark;

/**
 * Consecutive batches, written column by column, so that a column can be read from disk on its own.
 *
 * @param start its offset in the block
 * @param rows of each batch
 * @param plainBytes of each batch
 * @param bounds of the chunks, from its start: those of the first column, and so on, and the end
 */
record Stripe(long start, int[] rows, long[] plainBytes, int[] bounds) {
  long offsetOf(int column, int batch) {
    return start + bounds[column * rows.length + batch];
  }

  long end() {
    return start + bounds[bounds.length - 1];
  }
}
