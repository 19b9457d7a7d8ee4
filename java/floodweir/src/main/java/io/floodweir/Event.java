package io.floodweir;

import java.time.Duration;
import java.time.Instant;
import java.util.Optional;

/** Something that belongs in the log. No event holds a secret. */
public sealed interface Event {
  /** The event as one line, with clients' text escaped. */
  String line();

  /**
   * A rule refused a request, or would have if it were enforced.
   *
   * @param line the record as one line
   * @param time when it happened
   * @param identity the key, with secrets masked
   * @param rule the rule's name
   * @param endpoint the pattern that matched
   * @param limit the limit that refused
   * @param window that limit's period
   * @param used how much of it was used
   * @param cost what the request cost
   * @param mode {@code enforce}, {@code soft} or {@code shadow}
   * @param decision why it was refused
   * @param retryAfter when it would pass
   * @param suppressed how many records {@code refusal-log} dropped before this one
   */
  record Refusal(
      String line,
      Instant time,
      String identity,
      String rule,
      String endpoint,
      Optional<String> limit,
      Duration window,
      long used,
      long cost,
      String mode,
      Verdict.Reason decision,
      Optional<Duration> retryAfter,
      long suppressed)
      implements Event {}

  /**
   * An outage of Redis began.
   *
   * @param line the event as one line
   * @param error its cause
   */
  record RedisDown(String line, String error) implements Event {}

  /**
   * An outage of Redis ended.
   *
   * @param line the event as one line
   * @param after how long it lasted
   */
  record RedisUp(String line, Duration after) implements Event {}

  /**
   * A key has used a share of its quota that {@code warn-at} names. It comes once in each window,
   * on one node.
   *
   * @param line the event as one line
   * @param time when it happened
   * @param rule the rule or limiter
   * @param identity the key, with secrets masked
   * @param plan the plan whose quota it is, if that is a named one
   * @param limit the quota
   * @param percent the share
   * @param remaining what is left
   * @param resetsAt when the quota starts over
   */
  record QuotaWarning(
      String line,
      Instant time,
      String rule,
      String identity,
      Optional<String> plan,
      String limit,
      int percent,
      long remaining,
      Instant resetsAt)
      implements Event {}

  /**
   * The state file was damaged, or could not be saved.
   *
   * @param line the event as one line
   * @param error the cause, and what was done about it
   */
  record StateFileError(String line, String error) implements Event {}

  /**
   * The application gave something that could not be used, such as a custom limit that does not
   * parse.
   *
   * @param line the event as one line
   * @param message what it was
   */
  record Warning(String line, String message) implements Event {}
}
