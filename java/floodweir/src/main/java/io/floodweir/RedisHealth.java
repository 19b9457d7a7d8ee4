package io.floodweir;

import java.time.Duration;
import java.util.Optional;

/**
 * How the Redis of {@link Rules} is doing.
 *
 * @param up whether Redis is deciding
 * @param breakerOpen whether calls are decided without trying it
 * @param nodes the live nodes last seen
 * @param calls calls sent to it
 * @param errors calls that failed or timed out
 * @param degraded decisions made without it
 * @param leased charges paid from a lease
 * @param p50 the recent median latency
 * @param p95 the recent 95th percentile
 * @param p99 the recent 99th percentile
 * @param outage the cause, while there is one
 */
public record RedisHealth(
    boolean up,
    boolean breakerOpen,
    long nodes,
    long calls,
    long errors,
    long degraded,
    long leased,
    Duration p50,
    Duration p95,
    Duration p99,
    Optional<String> outage) {}
