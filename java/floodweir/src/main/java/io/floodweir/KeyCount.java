package io.floodweir;

/**
 * One of a {@link Limiter}'s most denied keys.
 *
 * @param key the key, read as UTF-8
 * @param count an estimate of its denials
 */
public record KeyCount(String key, long count) {}
