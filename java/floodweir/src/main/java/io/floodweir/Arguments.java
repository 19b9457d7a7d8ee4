package io.floodweir;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Converts between Java's signed numbers and the engine's unsigned ones. */
final class Arguments {
  /** Stands for an optional number that was not given. */
  static final long UNSET = -1;

  private static final long NANOS_PER_SECOND = 1_000_000_000;

  private Arguments() {}

  static long cost(long cost) {
    return notNegative("cost", cost);
  }

  static long notNegative(String name, long value) {
    if (value < 0) {
      throw new IllegalArgumentException(name + " must not be negative, but is " + value);
    }
    return value;
  }

  /** Anything above 292 years becomes that. */
  static long nanos(String name, Duration duration) {
    if (duration.isNegative()) {
      throw new IllegalArgumentException(name + " must not be negative, but is " + duration);
    }
    return TimeUnit.NANOSECONDS.convert(duration);
  }

  static Duration duration(long unsignedNanos) {
    return unsignedNanos >= 0
        ? Duration.ofNanos(unsignedNanos)
        : Duration.ofSeconds(
            Long.divideUnsigned(unsignedNanos, NANOS_PER_SECOND),
            Long.remainderUnsigned(unsignedNanos, NANOS_PER_SECOND));
  }
}
