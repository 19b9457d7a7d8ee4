package io.floodweir.spring.gateway;

import io.floodweir.Call;
import io.floodweir.Limit;

/** A route's {@code redis-rate-limiter} arguments, with Gateway's names and defaults. */
public final class RouteLimit {
  private long replenishRate;
  private long burstCapacity = 1;
  private long requestedTokens = 1;
  private Long concurrent;

  /** A limit that needs at least its replenish rate set. */
  public RouteLimit() {}

  /** The tokens added each second. */
  public long getReplenishRate() {
    return replenishRate;
  }

  public RouteLimit setReplenishRate(long replenishRate) {
    this.replenishRate = replenishRate;
    return this;
  }

  /** The most tokens that a key can hold. With 0, every request is refused. */
  public long getBurstCapacity() {
    return burstCapacity;
  }

  public RouteLimit setBurstCapacity(long burstCapacity) {
    this.burstCapacity = burstCapacity;
    return this;
  }

  /** The tokens that one request takes. */
  public long getRequestedTokens() {
    return requestedTokens;
  }

  public RouteLimit setRequestedTokens(long requestedTokens) {
    this.requestedTokens = requestedTokens;
    return this;
  }

  /** The most requests that a key can have in flight, or null for any number. */
  public Long getConcurrent() {
    return concurrent;
  }

  public RouteLimit setConcurrent(Long concurrent) {
    this.concurrent = concurrent;
    return this;
  }

  void validate(String route) {
    try {
      if (replenishRate < 1 || burstCapacity < 0 || requestedTokens < 1) {
        throw new IllegalArgumentException(
            "replenish-rate and requested-tokens must be at least 1, and burst-capacity at least 0");
      }
      Limit.parse(rate());
      if (concurrent != null) {
        Limit.parse(permits());
      }
    } catch (IllegalArgumentException | ArithmeticException e) {
      throw new IllegalStateException(
          "The redis-rate-limiter of the route '" + route + "': " + e.getMessage(), e);
    }
  }

  // No limit has a capacity of 0, so that becomes a cost above a capacity of 1.
  Call callFor(String key) {
    return new Call(key)
        .refundable(false)
        .limit(concurrent == null ? rate() : rate() + ", " + permits())
        .cost(burstCapacity == 0 ? 2 : requestedTokens);
  }

  // A request takes as many permits as its cost.
  private String permits() {
    return "concurrent " + Math.multiplyExact(concurrent, requestedTokens);
  }

  private String rate() {
    return replenishRate + "/s burst " + Math.max(1, burstCapacity);
  }
}
