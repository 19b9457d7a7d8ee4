package io.floodweir.spring.ops;

import io.floodweir.Event;
import io.floodweir.Rules;
import java.time.Instant;
import java.util.Locale;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs the engine's events: as one line to read, and as fields for structured logging. */
final class EventLog {
  private static final Logger REFUSALS = LoggerFactory.getLogger("io.floodweir.refusals");
  private static final Logger REDIS = LoggerFactory.getLogger("io.floodweir.redis");
  private static final Logger RULES = LoggerFactory.getLogger("io.floodweir.rules");

  record Outage(Instant since, String error) {}

  private final Rules rules;
  private volatile Outage outage;

  EventLog(Rules rules) {
    this.rules = rules;
  }

  /** The Redis outage that was logged last, until its end is logged. */
  Optional<Outage> outage() {
    return Optional.ofNullable(outage);
  }

  synchronized void drain() {
    for (Event event : rules.drainEvents()) {
      if (event instanceof Event.Refusal refusal) {
        log(refusal);
      } else if (event instanceof Event.RedisDown down) {
        outage = new Outage(Instant.now(), down.error());
        REDIS.atWarn().addKeyValue("floodweir.error", down.error()).log(down.line());
      } else if (event instanceof Event.RedisUp up) {
        outage = null;
        REDIS.atInfo().addKeyValue("floodweir.outage_ms", up.after().toMillis()).log(up.line());
      } else {
        RULES.warn(event.line());
      }
    }
  }

  private static void log(Event.Refusal refusal) {
    REFUSALS
        .atInfo()
        .addKeyValue("floodweir.identity", refusal.identity())
        .addKeyValue("floodweir.rule", refusal.rule())
        .addKeyValue("floodweir.endpoint", refusal.endpoint())
        .addKeyValue("floodweir.limit", refusal.limit().orElse(""))
        .addKeyValue("floodweir.window_ms", refusal.window().toMillis())
        .addKeyValue("floodweir.used", refusal.used())
        .addKeyValue("floodweir.cost", refusal.cost())
        .addKeyValue("floodweir.mode", refusal.mode())
        .addKeyValue(
            "floodweir.decision",
            refusal.decision().name().toLowerCase(Locale.ROOT).replace('_', '-'))
        .addKeyValue("floodweir.suppressed", refusal.suppressed())
        .log(refusal.line());
  }
}
