package io.floodweir.spring.annotation;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.resilience4j.circuitbreaker.CircuitBreakerRegistry;
import io.github.resilience4j.circuitbreaker.annotation.CircuitBreaker;
import io.github.resilience4j.common.retry.configuration.CommonRetryConfigurationProperties.InstanceProperties;
import io.github.resilience4j.retry.annotation.Retry;
import io.github.resilience4j.spring6.circuitbreaker.configure.CircuitBreakerConfiguration;
import io.github.resilience4j.spring6.circuitbreaker.configure.CircuitBreakerConfigurationProperties;
import io.github.resilience4j.spring6.retry.configure.RetryConfiguration;
import io.github.resilience4j.spring6.retry.configure.RetryConfigurationProperties;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;

class Resilience4jTest {
  private static final String RULES =
      "floodweir.limiters: {bank: {limit: 2/h}, quick: {limit: 1/50ms}}\n";

  static class QuickRetries extends RetryConfigurationProperties {
    QuickRetries() {
      getInstances().put("bank", new InstanceProperties().setWaitDuration(Duration.ofMillis(1)));
    }
  }

  static class Bank {
    @RateLimited("bank")
    @Retry(name = "bank")
    @CircuitBreaker(name = "bank")
    void pay(AtomicInteger attempts) {
      if (attempts.incrementAndGet() % 3 != 0) {
        throw new IllegalStateException("The bank is busy");
      }
    }

    @RateLimited(name = "quick", maxWait = "1s")
    @CircuitBreaker(name = "bank")
    CompletableFuture<String> quote() {
      return CompletableFuture.completedFuture("quoted");
    }
  }

  private static ConfigurableApplicationContext start(String yaml) {
    return Contexts.start(
        yaml,
        Bank.class,
        QuickRetries.class,
        RetryConfiguration.class,
        CircuitBreakerConfigurationProperties.class,
        CircuitBreakerConfiguration.class);
  }

  private static int callsSeenByTheBreaker(ConfigurableApplicationContext context) {
    var breaker = context.getBean(CircuitBreakerRegistry.class).circuitBreaker("bank");
    return breaker.getMetrics().getNumberOfBufferedCalls();
  }

  @Test
  void aCallIsChargedOnceAndItsRefusalIsNeitherRetriedNorAFailure() {
    try (var context = start(RULES)) {
      Bank bank = context.getBean(Bank.class);
      AtomicInteger attempts = new AtomicInteger();
      bank.pay(attempts);
      bank.pay(attempts);
      assertThatThrownBy(() -> bank.pay(attempts)).isInstanceOf(RateLimitedException.class);
      assertThat(attempts).hasValue(6);
      assertThat(callsSeenByTheBreaker(context)).isEqualTo(6);

      // The second one goes through the breaker on another thread, after its wait.
      assertThat(bank.quote().join() + bank.quote().join()).isEqualTo("quotedquoted");
      assertThat(callsSeenByTheBreaker(context)).isEqualTo(8);
    }
  }

  @Test
  void inThePlaceOfResilience4jsLimiterEachAttemptIsCharged() {
    try (var context = start(RULES + "floodweir.spring.annotation.order: 2147483644")) {
      AtomicInteger attempts = new AtomicInteger();
      assertThatThrownBy(() -> context.getBean(Bank.class).pay(attempts))
          .isInstanceOf(RateLimitedException.class);
      assertThat(attempts).hasValue(2);
      assertThat(callsSeenByTheBreaker(context)).isEqualTo(3);
    }
  }
}
