package io.floodweir;

/**
 * How a {@link Ticket} stands after a step. It is immutable, so reading it needs no lock.
 *
 * @param address of the native ticket, or 0 once there is none
 * @param flags as {@code ticket.rs} writes them
 * @param wakeAt when a sleep is over, by {@link System#nanoTime}
 * @param verdict null while the request waits
 */
record Step(long address, int flags, long wakeAt, Verdict verdict) {
  // The words that a step leaves in its frame.
  private static final int FLAGS = 0;
  private static final int ADDRESS = 1;
  private static final int SLEEP_NANOS = 2;
  private static final int VERDICT = 3;

  private static final int SLEEPS = 1;
  private static final int PENDING = 2;
  private static final int NEEDS_IDENTITY = 4;
  private static final int HOLDS_PERMITS = 8;

  static boolean isLast(Frame frame) {
    return frame.word(ADDRESS) == 0;
  }

  static Verdict verdict(Frame frame, byte[] details) {
    return new Verdict(frame, VERDICT, details);
  }

  static Step read(Frame frame, byte[] details) {
    int flags = (int) frame.word(FLAGS);
    return new Step(
        frame.word(ADDRESS),
        flags,
        (flags & SLEEPS) == 0 ? 0 : System.nanoTime() + frame.word(SLEEP_NANOS),
        (flags & (SLEEPS | PENDING)) == 0 ? verdict(frame, details) : null);
  }

  boolean isOpen() {
    return address != 0;
  }

  boolean sleeps() {
    return (flags & SLEEPS) != 0;
  }

  boolean needsIdentity() {
    return (flags & NEEDS_IDENTITY) != 0;
  }

  boolean holdsPermits() {
    return (flags & HOLDS_PERMITS) != 0;
  }

  Step wakingAt(long time) {
    return new Step(address, flags, time, verdict);
  }

  Step released() {
    return new Step(address, flags & ~HOLDS_PERMITS, wakeAt, verdict);
  }

  Step ended() {
    return new Step(0, 0, 0, verdict);
  }
}
