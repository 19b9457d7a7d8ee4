package io.floodweir;

import java.time.Duration;
import java.util.List;
import java.util.Optional;

/**
 * How one key stands under one rule.
 *
 * @param rule the rule's name
 * @param identity the key, with secrets masked
 * @param limits the key's state under each limit
 * @param bannedFor what is left of its ban
 * @param shared whether the figures come from Redis
 */
public record KeyState(
    String rule,
    String identity,
    List<LimitState> limits,
    Optional<Duration> bannedFor,
    boolean shared) {

  /**
   * How a key stands under one limit.
   *
   * @param limit the limit's spelling
   * @param remaining the largest cost that would pass
   * @param resetAfter how long until the whole capacity is available
   */
  public record LimitState(String limit, long remaining, Duration resetAfter) {}
}
