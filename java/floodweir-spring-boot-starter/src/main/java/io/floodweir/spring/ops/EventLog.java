package io.floodweir.spring.ops;

import io.floodweir.Event;
import io.floodweir.Rules;
import java.time.Instant;
import java.util.Locale;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.context.SmartLifecycle;

/** Logs the engine's events: as one line to read, and as fields for structured logging. */
final class EventLog implements SmartLifecycle, DisposableBean {
  private static final Logger REFUSALS = LoggerFactory.getLogger("io.floodweir.refusals");
  private static final Logger REDIS = LoggerFactory.getLogger("io.floodweir.redis");
  private static final Logger RULES = LoggerFactory.getLogger("io.floodweir.rules");
  private static final Logger QUOTAS = LoggerFactory.getLogger("io.floodweir.quotas");

  record Outage(Instant since, String error) {}

  private final Rules rules;
  private final QuotaWarnings warnings;
  private volatile Outage outage;
  private volatile boolean running;

  EventLog(Rules rules, QuotaWarnings warnings) {
    this.warnings = warnings;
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
      } else if (event instanceof Event.QuotaWarning warning) {
        log(warning);
        warnings.publish(warning);
      } else if (event instanceof Event.StateFileError failure) {
        RULES.atError().addKeyValue("floodweir.error", failure.error()).log(failure.line());
      } else {
        RULES.warn(event.line());
      }
    }
  }

  @Override
  public void start() {
    running = true;
  }

  /** Takes the events of the requests that the server finished as it stopped. */
  @Override
  public void stop() {
    running = false;
    drain();
    warnings.flush();
  }

  @Override
  public boolean isRunning() {
    return running;
  }

  /** Just before the rules stop. */
  @Override
  public int getPhase() {
    return Integer.MIN_VALUE + 1;
  }

  /** The last save comes as the rules stop, and may have failed. */
  @Override
  public void destroy() {
    drain();
  }

  private static void log(Event.QuotaWarning warning) {
    QUOTAS
        .atInfo()
        .addKeyValue("floodweir.identity", warning.identity())
        .addKeyValue("floodweir.rule", warning.rule())
        .addKeyValue("floodweir.limit", warning.limit())
        .addKeyValue("floodweir.percent", warning.percent())
        .addKeyValue("floodweir.remaining", warning.remaining())
        .log(warning.line());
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
