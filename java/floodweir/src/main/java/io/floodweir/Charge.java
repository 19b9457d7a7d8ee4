package io.floodweir;

import java.time.Duration;

/** One part of {@link Limiter#checkAll}: a limiter, a key and a cost. Immutable and reusable. */
public final class Charge {
  final Handle limiter;
  private final Key key;
  private final long cost;
  private final long maxWaitNanos;

  Charge(Handle limiter, Key key, long cost, long maxWaitNanos) {
    this.limiter = limiter;
    this.key = key;
    this.cost = Arguments.cost(cost);
    this.maxWaitNanos = maxWaitNanos;
  }

  /**
   * This charge, but a bucket may give it a reservation up to {@code maxWait} ahead. The caller
   * then waits for {@link Decision#delay()}.
   */
  public Charge withMaxWait(Duration maxWait) {
    return new Charge(limiter, key, cost, Arguments.nanos("maxWait", maxWait));
  }

  static Decisions decide(Charge[] given, boolean peek) {
    // The addresses must be those of the limiters that were checked to be open.
    Charge[] charges = given.clone();
    long tags = Frames.NO_HANDLE;
    for (Charge charge : charges) {
      tags |= charge.limiter.tag;
    }
    try (Frame frame = Frames.claim(tags)) {
      long room = (long) charges.length * LocalDecision.BYTES;
      frame.skip(room);
      for (Charge charge : charges) {
        charge.limiter.checkOpen();
        charge.key.putInto(frame.put(charge.limiter.address)).put(charge.cost);
        frame.put(charge.maxWaitNanos);
      }
      int refuser = Native.checkAll(frame.address(), charges.length, peek);
      byte[] results = new byte[(int) room];
      frame.buffer().get(Frame.START, results);
      return new Decisions(charges, refuser, results);
    }
  }
}
