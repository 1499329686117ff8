package spillway.spark;

import java.util.BitSet;

/** Brings a stripe's bytes within reach. */
interface Source {
  /**
   * Returns the address from which the stripe's offsets count. These of its buffers are there until
   * the next call.
   */
  long load(Stripe stripe, BitSet buffers);
}
