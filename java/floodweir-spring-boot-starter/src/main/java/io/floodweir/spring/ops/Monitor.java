package io.floodweir.spring.ops;

import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.slf4j.LoggerFactory;
import org.springframework.context.SmartLifecycle;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/**
 * The one thread that writes logs and samples load, so that no request does. It is not the
 * application's scheduler, which may be stuck just when load is high.
 */
final class Monitor implements SmartLifecycle {
  private static final long PERIOD_MS = 1000 / LoadSignals.SAMPLES_PER_REPORT;

  private final EventLog log;
  private final LoadSignals signals;
  private volatile ScheduledExecutorService thread;

  Monitor(EventLog log, LoadSignals signals) {
    this.log = log;
    this.signals = signals;
  }

  @Override
  public void start() {
    CustomizableThreadFactory factory = new CustomizableThreadFactory("floodweir-monitor-");
    factory.setDaemon(true);
    thread = Executors.newSingleThreadScheduledExecutor(factory);
    for (Runnable job : List.<Runnable>of(log::drain, signals::sample)) {
      thread.scheduleWithFixedDelay(() -> run(job), PERIOD_MS, PERIOD_MS, TimeUnit.MILLISECONDS);
    }
  }

  // A scheduled job that throws is never run again.
  private static void run(Runnable job) {
    try {
      job.run();
    } catch (RuntimeException e) {
      LoggerFactory.getLogger(Monitor.class).warn("Monitoring failed, and will go on", e);
    }
  }

  @Override
  public void stop() {
    thread.shutdown();
    try {
      thread.awaitTermination(5, TimeUnit.SECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    thread = null;
    log.drain();
  }

  @Override
  public boolean isRunning() {
    return thread != null;
  }
}
