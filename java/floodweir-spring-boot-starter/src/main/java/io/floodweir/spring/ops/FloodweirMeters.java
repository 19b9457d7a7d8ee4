package io.floodweir.spring.ops;

import io.floodweir.Rules;
import io.floodweir.Sample;
import io.floodweir.spring.RulesReloadedEvent;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToDoubleFunction;
import org.springframework.context.event.EventListener;

/**
 * Mirrors the engine's own series in Micrometer, so that a request touches no meter and the names
 * are the same in every integration.
 */
final class FloodweirMeters implements MeterBinder, AutoCloseable {
  /** A snapshot serves for this many times what it took, so a scrape shares it among meters. */
  private static final int REUSE = 10;

  private record Series(String name, Map<String, String> labels) {}

  private final Map<MeterRegistry, Map<Series, Meter>> registries = new IdentityHashMap<>();
  private final Rules rules;
  private Map<Series, Sample> snapshot = Map.of();
  private long staleAt = System.nanoTime();
  private boolean closed;

  FloodweirMeters(Rules rules) {
    this.rules = rules;
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    synchronized (registries) {
      registries.putIfAbsent(registry, new HashMap<>());
    }
    followRules();
  }

  /** Adds the meters of new rules, and removes those of rules that are gone. */
  @EventListener(RulesReloadedEvent.class)
  void followRules() {
    // Not the snapshot's lock: a registry may hold its own while it reads a meter.
    synchronized (registries) {
      Map<Series, Sample> samples = samples(true);
      registries.forEach(
          (registry, meters) -> {
            for (Series series : List.copyOf(meters.keySet())) {
              if (!samples.containsKey(series)) {
                registry.remove(meters.remove(series));
              }
            }
            samples.forEach(
                (series, sample) ->
                    meters.computeIfAbsent(series, s -> register(s, sample, registry)));
          });
    }
  }

  private Meter register(Series series, Sample sample, MeterRegistry registry) {
    List<Tag> tags =
        sample.labels().entrySet().stream().map(e -> Tag.of(e.getKey(), e.getValue())).toList();
    ToDoubleFunction<FloodweirMeters> value =
        meters -> meters.samples(false).getOrDefault(series, sample).value();
    return sample.counter()
        ? FunctionCounter.builder(sample.name(), this, value)
            .description(sample.help())
            .tags(tags)
            .register(registry)
        : Gauge.builder(sample.name(), this, value)
            .description(sample.help())
            .tags(tags)
            .register(registry);
  }

  private synchronized Map<Series, Sample> samples(boolean fresh) {
    long start = System.nanoTime();
    if (!closed && (fresh || start - staleAt >= 0)) {
      Map<Series, Sample> samples = new HashMap<>();
      rules.metrics().forEach(s -> samples.put(new Series(s.name(), s.labels()), s));
      snapshot = samples;
      long end = System.nanoTime();
      staleAt = end + Math.min(REUSE * (end - start), 1_000_000_000);
    }
    return snapshot;
  }

  /** Keeps the last figures for registries that publish once more after the rules have closed. */
  @Override
  public synchronized void close() {
    samples(true);
    closed = true;
  }
}
