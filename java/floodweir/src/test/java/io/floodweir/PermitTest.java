package io.floodweir;

import static io.floodweir.Support.HOUR;
import static io.floodweir.Support.frozen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(300)
class PermitTest {
  private final Limiter limiter = Limiter.of("concurrent 2");

  private long held() {
    return limiter.usage("k", null).used();
  }

  @Test
  void aGuardReleasesOnce() {
    Permit first = limiter.tryPermit("k");
    try (Permit second = limiter.tryPermit("k");
        Permit third = limiter.tryPermit("k")) {
      assertThat(List.of(first, second, third))
          .map(Permit::isAllowed)
          .containsExactly(true, true, false);
      first.close();
      first.close();
      limiter.refund(first.decision());
      assertThat(held()).isEqualTo(1);
    }
    assertThat(held()).isZero();
    assertThatIllegalArgumentException().isThrownBy(() -> frozen("1/s").hold(first.decision()));
  }

  @Test
  void underARateTheCallStaysCharged() {
    Limiter rate = frozen("1/h");
    rate.tryPermit("k").close();
    assertThat(rate.tryAcquire("k")).isFalse();
  }

  @Test
  void tryAcquireTakesNoPermitThatNobodyCouldRelease() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> limiter.tryAcquire("k"))
        .withMessageContaining("tryPermit");
    assertThat(held()).isZero();
  }

  @Test
  void callersGetPermitsInOrderAndOneThatCancelsLeavesTheQueue() throws Exception {
    Permit all = limiter.awaitPermit("k", 2, HOUR);
    CompletableFuture<Decision> cancelled = limiter.acquireAsync("k", 2, HOUR);
    CompletableFuture<Decision> large = limiter.acquireAsync("k", 2, HOUR);
    CompletableFuture<Decision> small = limiter.acquireAsync("k", 1, HOUR);
    cancelled.cancel(false);
    all.close();
    try (Permit permit = limiter.hold(large.get())) {
      assertThat(permit.isAllowed()).isTrue();
      assertThat(small).isNotDone();
    }
    assertThat(small.get().isAllowed()).isTrue();
    assertThat(held()).isEqualTo(1);
  }

  @Test
  void aWaitEndsAtItsDeadlineOrAnInterrupt() throws Exception {
    Permit all = limiter.awaitPermit("k", 2, HOUR);
    assertThat(limiter.awaitPermit("k", 1, Duration.ofMillis(20)).isAllowed()).isFalse();
    FutureTask<Permit> waiting = new FutureTask<>(() -> limiter.awaitPermit("k", 1, HOUR));
    Thread thread = new Thread(waiting);
    thread.start();
    Support.eventually("the wait", () -> thread.getState() == Thread.State.WAITING);
    thread.interrupt();
    assertThatThrownBy(waiting::get).hasCauseInstanceOf(InterruptedException.class);
    all.close();
    assertThat(limiter.awaitPermit("k", 2, Duration.ZERO).isAllowed()).isTrue();
  }

  @Test
  void closingTheLimiterEndsTheQueue() throws Exception {
    Permit all = limiter.awaitPermit("k", 2, HOUR);
    List<CompletableFuture<Decision>> queue =
        List.of(limiter.acquireAsync("k", 1, HOUR), limiter.acquireAsync("k", 1, HOUR));
    limiter.close();
    all.close();
    for (CompletableFuture<Decision> waiting : queue) {
      assertThatThrownBy(waiting::get).hasCauseInstanceOf(IllegalStateException.class);
    }
  }

  @Test
  void racingCallersNeverHoldTooManyAndLeaveNoneBehind() throws Exception {
    AtomicInteger inside = new AtomicInteger();
    Support.race(
        6,
        () -> {
          for (int i = 0; i < 200; i++) {
            CompletableFuture<Decision> hasty = limiter.acquireAsync("k", 1, HOUR);
            if (!hasty.cancel(false)) {
              limiter.hold(hasty.get()).close();
            }
            try (Permit permit = limiter.awaitPermit("k", 1, HOUR)) {
              assertThat(permit.isAllowed()).isTrue();
              assertThat(inside.incrementAndGet()).isLessThanOrEqualTo(2);
              Thread.yield();
              inside.decrementAndGet();
            }
          }
          return 0L;
        });
    Support.eventually("the last release", () -> held() == 0);
  }
}
