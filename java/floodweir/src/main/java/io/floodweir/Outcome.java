package io.floodweir;

/** What a limiter said to a call. */
public enum Outcome {
  /** The call passed, and was charged. */
  ALLOWED,
  /** Not yet: the same call passes after {@code retryAfter()}. */
  DENIED,
  /** Never: the cost is above the limit's capacity, so waiting cannot help. */
  TOO_COSTLY
}
