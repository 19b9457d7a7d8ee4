package io.floodweir;

import java.time.Duration;

/**
 * How the Redis of {@link Rules} is doing.
 *
 * @param up whether Redis is deciding
 * @param breakerOpen whether calls are decided without trying it
 * @param nodes the live nodes last seen
 * @param calls calls sent to it
 * @param errors calls that failed or timed out
 * @param degraded decisions made without it
 * @param p50 the recent median latency
 * @param p95 the recent 95th percentile
 * @param p99 the recent 99th percentile
 */
public record RedisHealth(
    boolean up,
    boolean breakerOpen,
    long nodes,
    long calls,
    long errors,
    long degraded,
    Duration p50,
    Duration p95,
    Duration p99) {

  static RedisHealth read(Reply r) {
    return new RedisHealth(
        r.flag(),
        r.flag(),
        r.number(),
        r.number(),
        r.number(),
        r.number(),
        r.duration(),
        r.duration(),
        r.duration());
  }
}
