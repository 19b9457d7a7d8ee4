package io.floodweir.bench.spring;

import io.floodweir.bench.spring.Rounds.Contender;
import io.floodweir.bench.spring.Rounds.Cost;
import io.floodweir.spring.annotation.RateLimited;
import io.github.resilience4j.common.ratelimiter.configuration.CommonRateLimiterConfigurationProperties.InstanceProperties;
import io.github.resilience4j.ratelimiter.annotation.RateLimiter;
import io.github.resilience4j.spring6.ratelimiter.configure.RateLimiterConfiguration;
import io.github.resilience4j.spring6.ratelimiter.configure.RateLimiterConfigurationProperties;
import java.time.Duration;
import java.util.List;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;

/** The whole cost of a call to an annotated method that does nothing, the proxy included. */
final class AnnotationBench {
  private static final String[] KEYS = Rounds.addresses();

  @EnableAutoConfiguration
  static class Ours {
    @RateLimited("wide")
    public void plain() {}

    @RateLimited(name = "wide", key = "#key")
    public void keyed(String key) {}

    @RateLimited(name = "narrow", fallback = "busy")
    public void refused() {}

    public void busy(Throwable refusal) {}
  }

  @EnableAutoConfiguration
  static class Peers {
    @RateLimiter(name = "wide")
    public void plain() {}

    @RateLimiter(name = "#key", configuration = "wide")
    public void keyed(String key) {}

    @RateLimiter(name = "narrow", fallbackMethod = "busy")
    public void refused() {}

    public void busy(Throwable refusal) {}
  }

  /** With no wait and no stack traces. */
  static class PeersLimits extends RateLimiterConfigurationProperties {
    PeersLimits() {
      getConfigs().put("wide", limit(1_000_000_000));
      getInstances().put("wide", limit(1_000_000_000));
      getInstances().put("narrow", limit(1));
    }

    private static InstanceProperties limit(int amount) {
      return new InstanceProperties()
          .setLimitForPeriod(amount)
          .setLimitRefreshPeriod(Duration.ofDays(1))
          .setTimeoutDuration(Duration.ZERO)
          .setWritableStackTraceEnabled(false);
    }
  }

  private AnnotationBench() {}

  static void run() throws Exception {
    try (var floodweir =
            Services.run(
                new SpringApplicationBuilder(Ours.class).web(WebApplicationType.NONE),
                "floodweir.enabled=true",
                "floodweir.limiters.wide.limit=fixed-window 1000000000/d",
                "floodweir.limiters.narrow.limit=fixed-window 1/d");
        var resilience4j =
            Services.run(
                new SpringApplicationBuilder(
                        Peers.class, PeersLimits.class, RateLimiterConfiguration.class)
                    .web(WebApplicationType.NONE))) {
      Ours ours = floodweir.getBean(Ours.class);
      Peers peers = resilience4j.getBean(Peers.class);
      Rounds.printHeader("A call to an annotated method", "Resilience4j");
      compare("one key", i -> ours.plain(), i -> peers.plain());
      compare("10 k keys by SpEL", i -> ours.keyed(KEYS[i]), i -> peers.keyed(KEYS[i]));
      compare("refused, to a fallback", i -> ours.refused(), i -> peers.refused());
    }
  }

  private static void compare(String name, Contender ours, Contender peers) throws Exception {
    List<Cost> costs = Rounds.measure(ours, peers);
    Rounds.printRow("ns, " + name, costs.get(0).nanos(), costs.get(1).nanos(), 0.5);
    Rounds.printRow("bytes, " + name, costs.get(0).bytes(), costs.get(1).bytes(), 0.5);
  }
}
