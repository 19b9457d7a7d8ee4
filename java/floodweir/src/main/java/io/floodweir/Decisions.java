package io.floodweir;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.OptionalInt;
import java.util.stream.IntStream;

/** The answer of {@link Limiter#checkAll}. */
public final class Decisions {
  private final Charge[] charges;
  private final int refuser;
  private final byte[] results;
  private List<Decision> each;

  Decisions(Charge[] charges, int refuser, byte[] results) {
    this.charges = charges;
    this.refuser = refuser;
    this.results = results;
  }

  /** Whether every charge passed. */
  public boolean isAllowed() {
    return refuser < 0;
  }

  /** The index of the charge that refused with the longest wait, if any did. */
  public OptionalInt refusedBy() {
    return isAllowed() ? OptionalInt.empty() : OptionalInt.of(refuser);
  }

  /**
   * A decision for each charge, in order. After a refusal none of them was charged, even those that
   * say allowed.
   */
  public synchronized List<Decision> each() {
    // Made once, because each is a receipt.
    if (each == null) {
      ByteBuffer words = ByteBuffer.wrap(results);
      each =
          IntStream.range(0, charges.length)
              .<Decision>mapToObj(
                  i -> new LocalDecision(charges[i].limiter, words, i * LocalDecision.BYTES))
              .toList();
    }
    return each;
  }

  @Override
  public String toString() {
    return each().toString();
  }
}
