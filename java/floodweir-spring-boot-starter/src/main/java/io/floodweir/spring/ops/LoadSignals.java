package io.floodweir.spring.ops;

import com.sun.management.OperatingSystemMXBean;
import io.floodweir.Needs;
import io.floodweir.Rules;
import java.lang.management.ManagementFactory;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/**
 * Feeds adaptive rules. A queue and a count in flight jump from one moment to the next, so each
 * report is the mean of several samples. Used by one thread.
 */
final class LoadSignals {
  static final int SAMPLES_PER_REPORT = 5;

  private final Rules rules;
  private final Supplier<QueueLength> queue;
  private final LongSupplier inFlight;
  private double queueSum;
  private double inFlightSum;
  private int samples;
  private boolean warned;

  LoadSignals(Rules rules, Supplier<QueueLength> queue, LongSupplier inFlight) {
    this.rules = rules;
    this.queue = queue;
    this.inFlight = inFlight;
  }

  void sample() {
    Needs needs = rules.needs();
    if (!needs.cpu() && !needs.queue() && !needs.inFlight()) {
      return;
    }
    queueSum += needs.queue() ? queueLength() : Double.NaN;
    inFlightSum += inFlight.getAsLong();
    if (++samples == SAMPLES_PER_REPORT) {
      rules.report(needs.cpu() ? cpu() : Double.NaN, queueSum / samples, inFlightSum / samples);
      queueSum = 0;
      inFlightSum = 0;
      samples = 0;
    }
  }

  private double queueLength() {
    double length = queue.get().get();
    if (Double.isNaN(length) && !warned) {
      warned = true;
      LoggerFactory.getLogger(LoadSignals.class)
          .warn(
              "adaptive.queue has no signal, as this server has no queue that Floodweir can read."
                  + " Use adaptive.in-flight, or define a QueueLength bean.");
    }
    return length;
  }

  // In a container, this is the share of the container's own quota.
  private static double cpu() {
    double load = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getCpuLoad();
    return load < 0 ? Double.NaN : load;
  }
}
