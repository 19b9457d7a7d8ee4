package io.floodweir;

import java.time.Instant;

/** Reads {@link Event}s, whose interface cannot have a method that is not public. */
final class Events {
  private Events() {}

  static Event read(Reply r) {
    String line = r.text();
    return switch (r.integer()) {
      case 0 -> new Event.RedisDown(line, r.text());
      case 1 -> new Event.RedisUp(line, r.duration());
      case 2 -> new Event.Warning(line, r.text());
      default ->
          new Event.Refusal(
              line,
              Instant.EPOCH.plus(r.duration()),
              r.text(),
              r.text(),
              r.text(),
              r.optional(Reply::text),
              r.duration(),
              r.number(),
              r.number(),
              r.text(),
              Verdict.Reason.values()[r.integer()],
              r.optional(Reply::duration),
              r.number());
    };
  }
}
