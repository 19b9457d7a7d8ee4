package io.floodweir;

/** How a {@link SharedLimiter} decides while Redis does not answer. */
public enum OnFailure {
  /** This node enforces its share of the limit, from what Redis last said of each key. */
  LOCAL,
  /** Every call passes. */
  OPEN,
  /** Every call is denied. */
  CLOSED
}
