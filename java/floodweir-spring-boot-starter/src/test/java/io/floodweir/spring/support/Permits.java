package io.floodweir.spring.support;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.Rules;
import io.floodweir.Sample;
import java.time.Duration;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionFactory;

/** Watches the permits of all rules and limiters together. */
public record Permits(Rules rules) {
  public static ConditionFactory soon() {
    return Awaitility.await()
        .atMost(Duration.ofMinutes(1))
        .pollDelay(Duration.ZERO)
        .pollInterval(Duration.ofMillis(2));
  }

  public long held() {
    return sum("rate_limit_permits");
  }

  public void awaitHeld(long count) {
    soon().untilAsserted(() -> assertThat(held()).as("permits").isEqualTo(count));
  }

  public void awaitWaiting(long count) {
    soon().untilAsserted(() -> assertThat(sum("rate_limit_waiting")).isEqualTo(count));
  }

  private long sum(String metric) {
    return (long)
        rules.metrics().stream()
            .filter(sample -> sample.name().equals(metric))
            .mapToDouble(Sample::value)
            .sum();
  }
}
