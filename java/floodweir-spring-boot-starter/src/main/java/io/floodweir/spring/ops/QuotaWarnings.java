package io.floodweir.spring.ops;

import io.floodweir.Event;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.slf4j.LoggerFactory;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/**
 * Publishes quota warnings as application events, in order. They have a thread of their own, so
 * that a listener that sends mail holds up neither the log nor the adaptive signals.
 */
final class QuotaWarnings {
  private final ApplicationEventPublisher events;
  private final Executor thread;

  QuotaWarnings(ApplicationEventPublisher events) {
    this.events = events;
    CustomizableThreadFactory factory = new CustomizableThreadFactory("floodweir-events-");
    factory.setDaemon(true);
    thread =
        new ThreadPoolExecutor(0, 1, 1, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), factory);
  }

  void publish(Event.QuotaWarning warning) {
    thread.execute(
        () -> {
          try {
            events.publishEvent(warning);
          } catch (RuntimeException e) {
            LoggerFactory.getLogger(QuotaWarnings.class)
                .error("A listener failed on " + warning.line(), e);
          }
        });
  }

  /** Gives the listeners a few seconds for the warnings so far. */
  void flush() {
    CompletableFuture.runAsync(() -> {}, thread)
        .completeOnTimeout(null, 5, TimeUnit.SECONDS)
        .join();
  }
}
