package io.floodweir;

/** How a {@link Limit} counts. */
public enum Algorithm {
  /** A token bucket that starts full and refills continuously. */
  GCRA,
  /** As {@link #GCRA}, with a delay for each call, so that calls leave evenly spaced. */
  LEAKY_BUCKET,
  /** A count for each window. Windows start at multiples of the period since the Unix epoch. */
  FIXED_WINDOW,
  /** This window's count, plus the share of the previous one that is within the last period. */
  SLIDING_COUNTER,
  /** The exact sum of the costs of the last period. */
  SLIDING_LOG,
  /** A count that starts over at each boundary of a civil day, week, month or year. */
  CALENDAR,
  /** A count of the calls that have begun and not ended. See {@link Permit}. */
  CONCURRENT
}
