package io.floodweir;

/** What a {@link Limiter} does with a new key when it has no room. */
public enum OnFull {
  /** Drops a key that has used little of its capacity. Blocked keys stay blocked. */
  EVICT,
  /** Forgets nothing, and denies the newcomer. */
  REFUSE
}
