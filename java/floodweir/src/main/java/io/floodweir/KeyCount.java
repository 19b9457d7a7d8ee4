package io.floodweir;

import java.time.Instant;

/**
 * One of a {@link Limiter}'s most denied keys.
 *
 * @param key the key, read as UTF-8
 * @param count an estimate of its denials in the last 5 to 10 minutes
 * @param lastSeen when it was last denied
 */
public record KeyCount(String key, long count, Instant lastSeen) {}
