package io.floodweir;

import static io.floodweir.Support.frozen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

@Timeout(300)
class CloseTest {
  @Test
  void useAfterCloseIsAnException() {
    Limiter limiter = frozen("5/m");
    Decision decision = limiter.check("k");
    Charge charge = limiter.charge("k", 1);
    limiter.close();
    limiter.close();
    List<Runnable> calls =
        List.of(
            () -> limiter.tryAcquire("k"),
            () -> limiter.check(new byte[1]),
            () -> limiter.acquireAsync("k", 1, Support.HOUR),
            () -> limiter.refund(decision),
            () -> Limiter.checkAll(frozen("5/m").charge("k", 1), charge),
            () -> limiter.setScale(1),
            limiter::stats);
    for (Runnable call : calls) {
      assertThatIllegalStateException().isThrownBy(call::run).withMessageContaining("closed");
    }
  }

  @Test
  void closingWhileThreadsCallGivesADecisionOrAnException() throws Exception {
    AtomicReference<Limiter> current = new AtomicReference<>(Limiter.of("1000/s"));
    AtomicInteger rounds = new AtomicInteger(300);
    Limiter other = Limiter.of("1000/s");
    long decisions =
        Support.race(
            6,
            () -> {
              long made = 0;
              while (rounds.get() > 0) {
                Limiter limiter = current.get();
                try {
                  limiter.tryAcquire("k" + made);
                  Limiter.checkAll(other.charge("k", 1), limiter.charge("j" + made, 1));
                  if (++made % 50 == 0) {
                    current.getAndSet(Limiter.of("1000/s")).close();
                    rounds.decrementAndGet();
                  }
                } catch (IllegalStateException e) {
                  assertThat(e).hasMessage("This limiter is closed");
                }
              }
              return made;
            });
    assertThat(decisions).isGreaterThanOrEqualTo(300 * 50);
  }

  @Test
  void aCloseFreesOnlyAfterTheCallsUnderWay() throws Exception {
    AtomicBoolean freed = new AtomicBoolean();
    Handle handle = new Handle("It", 1, address -> freed.set(true));
    Thread closer = new Thread(handle::close);
    Frame call = handle.enter();
    try (call) {
      closer.start();
      Support.eventually("the close", () -> !isOpen(handle));
      closer.join(50);
      assertThat(freed).isFalse();
    }
    closer.join();
    assertThat(freed).isTrue();
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void closeAndTheCleanerGiveTheMemoryBack() throws Exception {
    var java =
        Support.java(
            Support.THIS_JDK,
            "-Xms32m",
            "-Xmx32m",
            "-XX:+AlwaysPreTouch",
            Child.class.getName(),
            "memory");
    assertThat(Support.output(java)).isEqualTo("true true");
  }

  private static boolean isOpen(Handle handle) {
    try {
      handle.checkOpen();
      return true;
    } catch (IllegalStateException e) {
      return false;
    }
  }
}
