package io.floodweir;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Objects;
import java.util.Optional;

/**
 * How much may pass in how long. Immutable.
 *
 * <p>It is spelt {@code [algorithm] AMOUNT/PERIOD [burst B | queue Q]}, as in {@code 100/m}, {@code
 * 50/s burst 100}, {@code leaky-bucket 10/s queue 20} or {@code sliding-log 5/15m}; as {@code
 * calendar AMOUNT/UNIT [from DATE] [in ZONE]}; or as {@code concurrent N}. Every factory refuses a
 * bad limit with an {@link IllegalArgumentException} that says what to change.
 */
public final class Limit {
  private final String spelling;
  private final Algorithm algorithm;
  private final long amount;
  private final Duration period;
  private final long capacity;
  private final Anchor anchor;

  Limit(byte[] result) {
    Reply reply = new Reply(result);
    spelling = reply.text();
    algorithm = Algorithm.values()[reply.integer()];
    amount = reply.number();
    period = reply.duration();
    capacity = reply.number();
    anchor = reply.optional(Anchor::new).orElse(null);
  }

  /** Reads a limit's spelling. Letter case and extra spaces do not matter. */
  public static Limit parse(String spelling) {
    try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
      return new Limit(Native.limitParse(frame.put(spelling).address()));
    }
  }

  /** A limit of {@code amount} each {@code period}. */
  public static Limit of(Algorithm algorithm, long amount, Duration period) {
    return new Limit(
        Native.limitNew(
            algorithm.ordinal(),
            Arguments.notNegative("amount", amount),
            Arguments.nanos("period", period)));
  }

  /** A token bucket, which holds {@code amount} unless {@link #withBurst} says otherwise. */
  public static Limit gcra(long amount, Duration period) {
    return of(Algorithm.GCRA, amount, period);
  }

  /** A leaky bucket, with no queue unless {@link #withQueue} gives it one. */
  public static Limit leakyBucket(long amount, Duration period) {
    return of(Algorithm.LEAKY_BUCKET, amount, period);
  }

  /** A {@link Algorithm#FIXED_WINDOW} limit. */
  public static Limit fixedWindow(long amount, Duration period) {
    return of(Algorithm.FIXED_WINDOW, amount, period);
  }

  /** A {@link Algorithm#SLIDING_COUNTER} limit. */
  public static Limit slidingCounter(long amount, Duration period) {
    return of(Algorithm.SLIDING_COUNTER, amount, period);
  }

  /** A {@link Algorithm#SLIDING_LOG} limit. */
  public static Limit slidingLog(long amount, Duration period) {
    return of(Algorithm.SLIDING_LOG, amount, period);
  }

  /** A {@link Algorithm#CALENDAR} limit in UTC, whose unit is days, weeks, months or years. */
  public static Limit calendar(long amount, ChronoUnit unit) {
    return of(Algorithm.CALENDAR, amount, unit.getDuration());
  }

  /** At most this many permits held at once. */
  public static Limit concurrent(long permits) {
    return of(Algorithm.CONCURRENT, permits, Duration.ZERO);
  }

  /** This calendar limit with its windows counted from that date, in its zone. */
  public Limit withAnchor(Anchor anchor) {
    long bits = Anchor.bits(Objects.requireNonNull(anchor, "anchor"));
    try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
      return new Limit(Native.limitWithAnchor(frame.put(spelling).address(), bits));
    }
  }

  /** This token bucket with another capacity. */
  public Limit withBurst(long burst) {
    Arguments.notNegative("burst", burst);
    try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
      return new Limit(Native.limitWithBurst(frame.put(spelling).address(), burst));
    }
  }

  /** This leaky bucket with room for {@code queue} to wait. */
  public Limit withQueue(long queue) {
    Arguments.notNegative("queue", queue);
    try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
      return new Limit(Native.limitWithQueue(frame.put(spelling).address(), queue));
    }
  }

  /** How this limit counts. */
  public Algorithm algorithm() {
    return algorithm;
  }

  /** How much passes each period. */
  public long amount() {
    return amount;
  }

  /** The time in which the amount passes: a calendar unit's mean length, and zero for permits. */
  public Duration period() {
    return period;
  }

  /** The largest cost that can ever pass. */
  public long capacity() {
    return capacity;
  }

  /** The date and zone from which a calendar limit's windows are counted. */
  public Optional<Anchor> anchor() {
    return Optional.ofNullable(anchor);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Limit limit && spelling.equals(limit.spelling);
  }

  @Override
  public int hashCode() {
    return spelling.hashCode();
  }

  /** The spelling, which {@link #parse} reads back. */
  @Override
  public String toString() {
    return spelling;
  }
}
