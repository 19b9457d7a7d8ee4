package io.floodweir;

/**
 * A {@link Limiter}'s counts.
 *
 * @param allowed calls that passed
 * @param denied calls that did not
 * @param keys keys held now
 * @param bytes native memory held now
 * @param evicted keys that were dropped for lack of room while their usage still counted
 */
public record LimiterStats(long allowed, long denied, long keys, long bytes, long evicted) {}
