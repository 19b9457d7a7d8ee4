package io.floodweir;

import java.time.Duration;
import java.util.Optional;

/**
 * A limiter's answer to one call. It is also the receipt for {@link Limiter#refund} and {@link
 * Limiter#settle}, which use it up.
 */
public abstract sealed class Decision permits LocalDecision, SharedDecision {
  private static final Outcome[] OUTCOMES = Outcome.values();

  private final Handle issuer;
  private final int outcome;
  private final long remaining;
  private final long retryNanos;
  private final long resetNanos;
  private final long delayNanos;
  private boolean spent;

  Decision(Handle issuer, long outcome, long remaining, long retry, long reset, long delay) {
    this.issuer = issuer;
    this.outcome = (int) outcome;
    this.remaining = remaining;
    this.retryNanos = retry;
    this.resetNanos = reset;
    this.delayNanos = delay;
  }

  /** Whether the call passed. */
  public final boolean isAllowed() {
    return outcome == 0;
  }

  /** Whether the call passed, may pass later, or never will. */
  public final Outcome outcome() {
    return OUTCOMES[outcome];
  }

  /** The largest cost that would pass right after this call. */
  public final long remaining() {
    return remaining;
  }

  /** If the call was {@link Outcome#DENIED}, the shortest wait after which it passes. */
  public final Optional<Duration> retryAfter() {
    return outcome() == Outcome.DENIED
        ? Optional.of(Arguments.duration(retryNanos))
        : Optional.empty();
  }

  /** The shortest wait after which the whole capacity is available again. */
  public final Duration resetAfter() {
    return Arguments.duration(resetNanos);
  }

  /**
   * How long an allowed call is to wait: zero, except in a leaky bucket and for calls that asked to
   * wait. {@link Limiter#acquire(String, long, Duration)} has waited it out already.
   */
  public final Duration delay() {
    return Arguments.duration(delayNanos);
  }

  /** Takes the receipt, and says whether it was still there: a second refund would create quota. */
  final synchronized boolean spend(Handle limiter) {
    checkIssuer(limiter);
    boolean fresh = !spent;
    spent = true;
    return fresh;
  }

  final void checkIssuer(Handle limiter) {
    if (limiter != issuer) {
      throw new IllegalArgumentException("This decision was made by another limiter");
    }
  }

  /** Releases the permits that it holds. */
  final void release() {
    if (isAllowed() && spend(issuer)) {
      try (Frame frame = issuer.enterToRelease()) {
        if (frame != null) {
          release(issuer.address, putReceipt(frame).address());
        }
      }
    }
  }

  abstract void release(long limiter, long receipt);

  abstract Frame putReceipt(Frame frame);

  @Override
  public String toString() {
    return "%s[remaining=%d, retryAfter=%s, resetAfter=%s, delay=%s]"
        .formatted(outcome(), remaining, retryAfter().orElse(null), resetAfter(), delay());
  }
}
