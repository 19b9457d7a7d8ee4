package io.floodweir;

/** A {@link Limiter}'s decision. It holds no array, so the JIT can keep it off the heap. */
final class LocalDecision extends Decision {
  static final int WORDS = 10;

  private final long receipt0;
  private final long receipt1;
  private final long receipt2;
  private final long receipt3;
  private final long receipt4;

  LocalDecision(Handle issuer, Frame frame, int at) {
    super(
        issuer,
        frame.word(at),
        frame.word(at + 1),
        frame.word(at + 2),
        frame.word(at + 3),
        frame.word(at + 4));
    receipt0 = frame.word(at + 5);
    receipt1 = frame.word(at + 6);
    receipt2 = frame.word(at + 7);
    receipt3 = frame.word(at + 8);
    receipt4 = frame.word(at + 9);
  }

  @Override
  Frame putReceipt(Frame frame) {
    return frame.put(receipt0).put(receipt1).put(receipt2).put(receipt3).put(receipt4);
  }
}
