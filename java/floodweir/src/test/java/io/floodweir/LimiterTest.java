package io.floodweir;

import static io.floodweir.Support.frozen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatNullPointerException;

import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class LimiterTest {
  private final ManualClock clock = new ManualClock(Support.START);

  @Test
  void aNegativeCostIsRefusedAndChangesNothing() {
    Limiter limiter = frozen("2/m");
    Decision first = limiter.check("k");
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.tryAcquire("k", -1));
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.check("k", -1));
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.check(new byte[1], -1));
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.peek("k", -1));
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.charge("k", -1));
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.settle(first, -1));
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.acquire("k", -1, Support.HOUR));
    assertThat(limiter.peek("k", 1).remaining()).isEqualTo(1);
    assertThat(limiter.check("k", Long.MAX_VALUE).outcome()).isEqualTo(Outcome.TOO_COSTLY);
  }

  @Test
  void aNullKeyIsAnErrorThatLeavesTheLimiterClosable() {
    try (Limiter limiter = frozen("2/m")) {
      assertThatNullPointerException().isThrownBy(() -> limiter.tryAcquire((String) null));
      assertThatNullPointerException().isThrownBy(() -> limiter.check((byte[]) null));
    }
  }

  @Test
  void racingThreadsAdmitExactlyTheCapacity() throws Exception {
    Limiter limiter = frozen("10000/m");
    long allowed =
        Support.race(
            200, () -> IntStream.range(0, 200).filter(i -> limiter.tryAcquire("k")).count());
    assertThat(allowed).isEqualTo(10_000);
  }

  @Test
  void aDecisionIsRefundedOnceAndOnlyByItsLimiter() {
    Limiter limiter = frozen("10/m");
    limiter.check("k", 4);
    Decision decision = limiter.check("k", 3);
    assertThatIllegalArgumentException().isThrownBy(() -> frozen("10/m").refund(decision));
    limiter.refund(decision);
    limiter.refund(decision);
    limiter.settle(decision, 0);
    limiter.refund(limiter.check("k", 7));
    assertThat(limiter.peek("k", 1).remaining()).isEqualTo(6);
  }

  @Test
  void settlingAboveTheCapacityIsDebt() {
    Limiter limiter = frozen("10/10s");
    limiter.settle(limiter.check("k", 1), 15);
    assertThat(limiter.check("k").retryAfter()).contains(Duration.ofSeconds(6));
  }

  @Test
  void resetAndSetStateReplaceAKeysUse() {
    Limiter limiter = frozen("10/10s");
    limiter.setState("k", 3, Duration.ofSeconds(7));
    assertThat(limiter.peek(new byte[] {'k'}, 1).remaining()).isEqualTo(3);
    limiter.reset("k");
    assertThat(limiter.peek("k", 1).remaining()).isEqualTo(10);
  }

  @Test
  void aLoweredLimitKeepsWhatWasUsed() {
    Limiter limiter = Support.on(clock, "fixed-window 5/s");
    limiter.check("k", 4);
    limiter.setLimit(Limit.parse("fixed-window 2/s"));
    assertThat(limiter.limit()).hasToString("fixed-window 2/s");
    assertThat(limiter.tryAcquire("k")).isFalse();
    clock.advance(Duration.ofSeconds(1));
    assertThat(limiter.check("k").remaining()).isEqualTo(1);
  }

  @Test
  void aScaledLimiterPassesItsShare() {
    Limiter limiter = frozen("100/m");
    limiter.setScale(0.25);
    assertThat(limiter.scale()).isEqualTo(0.25);
    assertThat(IntStream.range(0, 100).filter(i -> limiter.tryAcquire("k"))).hasSize(25);
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.setScale(Double.NaN));
  }

  @Test
  void statisticsNameTheMostDeniedKey() {
    Limiter limiter = frozen("2/m");
    for (int i = 0; i < 20_000; i++) {
      limiter.tryAcquire("zoë");
    }
    LimiterStats stats = limiter.stats();
    assertThat(stats).isEqualTo(new LimiterStats(2, 19_998, 1, stats.bytes(), 0));
    assertThat(stats.bytes()).isPositive();
    assertThat(limiter.mostDenied()).extracting(KeyCount::key).containsExactly("zoë");
  }

  @Test
  void aFullLimiterEvictsOrRefusesAsItIsSet() {
    Limit limit = Limit.parse("5/h");
    Limiter evicting = Limiter.builder(limit).maxKeys(1000).build();
    Limiter refusing = Limiter.builder(limit).maxKeys(1000).onFull(OnFull.REFUSE).build();
    Limiter small = Limiter.builder(limit).maxMemory(100_000).build();
    for (int i = 0; i < 10_000; i++) {
      evicting.tryAcquire("k" + i);
      refusing.tryAcquire("k" + i);
      small.tryAcquire("k" + i);
    }
    assertThat(evicting.stats().denied()).isZero();
    assertThat(evicting.stats().evicted()).isPositive();
    assertThat(refusing.stats().denied()).isPositive();
    assertThat(refusing.stats().evicted()).isZero();
    assertThat(small.stats().evicted()).isPositive();
  }

  @Test
  void severalLimitsAreChargedAllOrNothing() {
    Limiter global = frozen("10/m");
    Limiter user = frozen("sliding-log 3/m");
    Charge[] charges = {global.charge("", 1), user.charge(new byte[] {'a'}, 2)};
    assertThat(Limiter.peekAll(charges).isAllowed()).isTrue();
    Decisions first = Limiter.checkAll(charges);
    assertThat(first.each()).extracting(Decision::remaining).containsExactly(9L, 1L);

    assertThat(Limiter.checkAll(charges).refusedBy()).hasValue(1);
    assertThat(global.peek("", 1).remaining()).isEqualTo(9);
    user.refund(first.each().get(1));
    assertThat(Limiter.checkAll(charges).isAllowed()).isTrue();
    assertThat(Limiter.checkAll().isAllowed()).isTrue();
  }

  @Test
  void manyChargesFitOneCall() {
    Limiter limiter = frozen("5/m");
    Charge[] charges =
        IntStream.range(0, 300).mapToObj(i -> limiter.charge("" + i, 2)).toArray(Charge[]::new);
    assertThat(Limiter.checkAll(charges).each()).hasSize(300).allMatch(d -> d.remaining() == 3);
  }

  @Test
  void aChargeMayReserveItsTurn() {
    Charge charge = frozen("1/s").charge("k", 1).withMaxWait(Duration.ofSeconds(1));
    Limiter.checkAll(charge);
    assertThat(Limiter.checkAll(charge).each().get(0).delay()).hasSeconds(1);
    assertThat(Limiter.checkAll(charge).isAllowed()).isFalse();
  }
}
