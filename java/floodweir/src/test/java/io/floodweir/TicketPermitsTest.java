package io.floodweir;

import static io.floodweir.Support.eventually;
import static io.floodweir.Support.get;
import static io.floodweir.Support.rules;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(300)
class TicketPermitsTest {
  private static final String ONE = "rules: {r: {key: global, limit: concurrent 1}}";
  private static final String QUEUED =
      "rules: {r: {key: global, limit: concurrent 1, max-wait: 1h}}";

  private static double metric(Rules rules, String name) {
    return rules.metrics().stream()
        .filter(sample -> sample.name().equals("rate_limit_" + name))
        .mapToDouble(Sample::value)
        .sum();
  }

  @Test
  void aTicketHoldsItsPermitUntilItIsClosed() {
    Rules rules = rules(ONE);
    try (Ticket first = rules.check(get("/"))) {
      assertThat(first.holdsPermits()).isTrue();
      Ticket second = rules.check(get("/"));
      assertThat(second.verdict().status()).isEqualTo(429);
      assertThat(second.holdsPermits()).isFalse();
      second.release();
      assertThat(metric(rules, "permits")).isOne();
    }
    assertThat(metric(rules, "permits")).isZero();
  }

  @Test
  void aReleasedTicketStaysOpenForItsStatus() {
    Rules rules = rules("rules: {r: {key: global, limit: [1/h, concurrent 1], count-status: 401}}");
    Ticket ticket = rules.check(get("/"));
    ticket.release();
    ticket.release();
    assertThat(!ticket.holdsPermits() && ticket.isOpen()).isTrue();
    assertThat(metric(rules, "permits")).isZero();
    ticket.end(200);
    assertThat(rules.check(get("/")).verdict().isAllowed()).isTrue();
  }

  @Test
  void aCustomersOwnPermitsAreTakenAtIdentify() {
    Rules rules = rules("rules: {r: {key: user, limit: 5/h}}");
    try (Ticket ticket = rules.begin(get("/"))) {
      assertThat(ticket.holdsPermits()).isFalse();
      ticket.identify(get("/"), new Identity().user("ann").limit("r", "concurrent 1"));
      assertThat(ticket.holdsPermits()).isTrue();
    }
  }

  @Test
  void aWaiterThatIsInterruptedOrCancelledLeavesTheQueue() throws InterruptedException {
    Rules rules = rules(QUEUED);
    Ticket holder = rules.check(get("/"));
    Ticket interrupted = rules.check(get("/"));
    CompletableFuture<Verdict> cancelled = rules.check(get("/")).future();
    Ticket last = rules.check(get("/"));
    assertThat(metric(rules, "waiting")).isEqualTo(3);

    Thread.currentThread().interrupt();
    assertThatExceptionOfType(InterruptedException.class).isThrownBy(interrupted::await);
    cancelled.cancel(false);
    assertThat(metric(rules, "waiting")).isOne();
    holder.close();
    assertThat(last.await().isAllowed() && last.holdsPermits()).isTrue();
  }

  @Test
  void aWaitersStagesDoNotRunOnTheReleasingThread() {
    Rules rules = rules(QUEUED);
    Ticket holder = rules.check(get("/"));
    CompletableFuture<String> thread = new CompletableFuture<>();
    rules.check(get("/")).future().thenRun(() -> thread.complete(Thread.currentThread().getName()));
    holder.release();
    assertThat(thread.join()).isEqualTo("floodweir-async");
  }

  @Test
  void racingWaitersNeverShareAPermit() throws Exception {
    Rules rules = rules(QUEUED);
    AtomicInteger inside = new AtomicInteger();
    long alone =
        Support.race(
            4,
            () -> {
              long count = 0;
              for (int i = 0; i < 100; i++) {
                try (Ticket ticket = rules.check(get("/"))) {
                  count += ticket.await().isAllowed() && inside.incrementAndGet() == 1 ? 1 : 0;
                  Thread.yield();
                  inside.decrementAndGet();
                }
              }
              return count;
            });
    assertThat(alone).isEqualTo(400);
    assertThat(metric(rules, "permits")).isZero();
  }

  @Test
  void ofTicketsThatOverlapOnlyTheForgottenAreCleaned() throws InterruptedException {
    Rules rules = rules("rules: {r: {key: global, limit: concurrent 4}}");
    try (Ticket kept = rules.check(get("/"))) {
      for (int round = 0; round < 3; round++) {
        Ticket ended = rules.check(get("/"));
        // The first loses its thread's slot to the second, which stays in it.
        assertThat(rules.check(get("/")).holdsPermits()).isTrue();
        assertThat(rules.check(get("/")).holdsPermits()).isTrue();
        ended.end(200);
        eventually(
            "the permits return",
            () -> {
              System.gc();
              return metric(rules, "permits") == 1;
            });
      }
      assertThat(kept.holdsPermits()).isTrue();
    }
  }

  @Test
  void aForgottenTicketReleasesItsPermitOnceItIsUnreachable() throws InterruptedException {
    Rules rules = rules(QUEUED);
    Ticket holder = rules.check(get("/"));
    CompletableFuture<Verdict> forgotten = rules.check(get("/")).future();
    holder.close();
    assertThat(forgotten.join().isAllowed()).isTrue();
    eventually(
        "the permit returns",
        () -> {
          System.gc();
          return metric(rules, "permits") == 0;
        });
  }
}
