package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class LimitTest {
  private static final Duration MINUTE = Duration.ofMinutes(1);

  @Test
  void typedLimitsEqualTheirSpellings() {
    assertThat(Limit.gcra(100, MINUTE).withBurst(20))
        .isEqualTo(Limit.parse(" Token-Bucket  100/min BURST 20"))
        .hasSameHashCodeAs(Limit.parse("100/60s burst 20"))
        .hasToString("100/m burst 20");
    assertThat(Limit.leakyBucket(10, MINUTE).withQueue(20).capacity()).isEqualTo(21);
    assertThat(Limit.fixedWindow(5, MINUTE)).isEqualTo(Limit.parse("fixed-window 5/m"));
    assertThat(Limit.slidingCounter(5, MINUTE)).isEqualTo(Limit.parse("sliding-counter 5/m"));
    assertThat(Limit.slidingLog(5, MINUTE)).isEqualTo(Limit.parse("sliding-log 5/m"));
  }

  @ParameterizedTest
  @EnumSource(
      mode = EnumSource.Mode.EXCLUDE,
      names = {"CALENDAR", "CONCURRENT"})
  void aLimitReachesItsLimiterToTheNanosecond(Algorithm algorithm) {
    Duration period = Duration.ofNanos(1_234_567);
    try (Limiter limiter = Limiter.of(Limit.of(algorithm, 7, period))) {
      assertThat(limiter.limit().algorithm()).isEqualTo(algorithm);
      assertThat(limiter.limit().amount()).isEqualTo(7);
      assertThat(limiter.limit().period()).isEqualTo(period);
    }
  }

  @ParameterizedTest
  @CsvSource({"1/s burst 0, burst", "5/fortnight, fortnight", "gcrb 5/s, gcrb", "5/🙂, 🙂"})
  void aBadSpellingIsRefusedWithItsCause(String spelling, String cause) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Limiter.of(spelling))
        .withMessageContaining(cause);
  }

  @Test
  void numbersOutOfRangeAreRefused() {
    assertThatIllegalArgumentException().isThrownBy(() -> Limit.gcra(-1, MINUTE));
    assertThatIllegalArgumentException().isThrownBy(() -> Limit.gcra(1, MINUTE.negated()));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Limit.gcra(1, Duration.ofSeconds(Long.MAX_VALUE)));
    assertThatIllegalArgumentException().isThrownBy(() -> Limit.gcra(1, MINUTE).withBurst(-1));
    assertThatIllegalArgumentException().isThrownBy(() -> Limit.gcra(1, MINUTE).withQueue(1));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Limiter.builder(Limit.gcra(1, MINUTE)).maxKeys(0).build());
    assertThatIllegalArgumentException().isThrownBy(() -> new ManualClock(Instant.MIN));
    assertThatIllegalArgumentException().isThrownBy(() -> new ManualClock(Instant.MAX));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> new ManualClock(Support.START).advance(Duration.ofDays(365_000)));
  }
}
