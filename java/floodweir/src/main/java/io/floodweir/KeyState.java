package io.floodweir;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Optional;

/**
 * How one key stands under one rule.
 *
 * @param rule the rule's name
 * @param identity the key, with secrets masked
 * @param limits the key's state under each limit
 * @param bannedFor what is left of its ban
 * @param pausedFor what is left of its pause
 * @param shared whether the figures come from Redis
 */
public record KeyState(
    String rule,
    String identity,
    List<LimitState> limits,
    Optional<Duration> bannedFor,
    Optional<Duration> pausedFor,
    boolean shared) {

  /**
   * How a key stands under one limit.
   *
   * @param limit the limit's spelling
   * @param used the cost that counts against it, debt included, or the permits that are held
   * @param granted what has been added to the current window
   * @param remaining the largest cost that would pass
   * @param resetAfter how long until the whole capacity is available
   * @param resetsAt when that is; for a calendar or fixed window, its end
   * @param degraded whether Redis did not answer, so that the figures are only this node's
   */
  public record LimitState(
      String limit,
      long used,
      long granted,
      long remaining,
      Duration resetAfter,
      Instant resetsAt,
      boolean degraded) {}
}
