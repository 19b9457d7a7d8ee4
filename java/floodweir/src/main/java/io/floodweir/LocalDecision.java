package io.floodweir;

import java.nio.ByteBuffer;

/** A {@link Limiter}'s decision. It holds no array, so the JIT can keep it off the heap. */
final class LocalDecision extends Decision {
  static final int BYTES = 10 * Long.BYTES;

  private final long receipt0;
  private final long receipt1;
  private final long receipt2;
  private final long receipt3;
  private final long receipt4;

  LocalDecision(Handle issuer, Frame frame) {
    this(issuer, frame.buffer(), Frame.START);
  }

  LocalDecision(Handle issuer, ByteBuffer words, int at) {
    super(
        issuer,
        word(words, at, 0),
        word(words, at, 1),
        word(words, at, 2),
        word(words, at, 3),
        word(words, at, 4));
    receipt0 = word(words, at, 5);
    receipt1 = word(words, at, 6);
    receipt2 = word(words, at, 7);
    receipt3 = word(words, at, 8);
    receipt4 = word(words, at, 9);
  }

  /** The decision in the frame, with the delay that its caller has waited out. */
  static LocalDecision afterDelay(Handle issuer, Frame frame, long delayNanos) {
    Frame.LONGS.set(frame.buffer(), Frame.START + 4 * Long.BYTES, delayNanos);
    return new LocalDecision(issuer, frame);
  }

  private static long word(ByteBuffer words, int at, int index) {
    return (long) Frame.LONGS.get(words, at + index * Long.BYTES);
  }

  @Override
  void release(long limiter, long receipt) {
    Native.release(limiter, receipt);
  }

  @Override
  Frame putReceipt(Frame frame) {
    return frame.put(receipt0).put(receipt1).put(receipt2).put(receipt3).put(receipt4);
  }
}
