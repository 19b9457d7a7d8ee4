package io.floodweir;

import java.time.Duration;

/**
 * A call to one of the {@code limiters} of {@link Rules}. What is not set, or is null, comes from
 * the limiter's settings. Not thread-safe, and not kept after the call.
 */
public final class Call {
  private final String key;
  private long cost = Arguments.UNSET;
  private long maxWaitNanos = Arguments.UNSET;
  private String plan;
  private String limit;
  private String anchor;
  private boolean refundable = true;

  /** A call under this key. Null and the empty string are one key. */
  public Call(String key) {
    this.key = key;
  }

  /** What the call costs. */
  public Call cost(long cost) {
    this.cost = Arguments.cost(cost);
    return this;
  }

  /** How long the call may be delayed. */
  public Call maxWait(Duration maxWait) {
    maxWaitNanos = maxWait == null ? Arguments.UNSET : Arguments.nanos("maxWait", maxWait);
    return this;
  }

  /** Chooses among the limiter's {@code plans}. */
  public Call plan(String plan) {
    this.plan = plan;
    return this;
  }

  /** This caller's custom limits: {@code 500/s, 10000/h} or {@code unlimited}. */
  public Call limit(String ownLimits) {
    this.limit = ownLimits;
    return this;
  }

  /**
   * This caller's billing date, for calendar limits: {@code 2027-01-31}, or {@code
   * 2027-01-31T09:00[Asia/Seoul]}. Text that is not a date logs a warning, and is left out.
   */
  public Call anchor(String billingDate) {
    this.anchor = billingDate;
    return this;
  }

  /**
   * Whether the ticket stays open for {@link Ticket#refund()} or {@link Ticket#end(int, long)}, as
   * it does by default. Without that, a call is faster.
   */
  public Call refundable(boolean refundable) {
    this.refundable = refundable;
    return this;
  }

  Frame putInto(Frame frame) {
    frame.putOrEmpty(key).put(cost).put(maxWaitNanos);
    return frame.putOrEmpty(plan).putOrEmpty(limit).putOrEmpty(anchor).put(refundable);
  }
}
