package io.floodweir;

import static io.floodweir.Support.get;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.floodweir.SharedDecision.Source;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(300)
class FleetTest {
  private RedisServer redis;

  @BeforeEach
  void startRedis(@TempDir Path folder) throws Exception {
    redis = new RedisServer(folder);
  }

  @AfterEach
  void stopRedis() {
    redis.close();
  }

  /** The deadline is long, because a busy machine misses the usual one. */
  private Fleet.Builder node() {
    return Fleet.builder(redis.url()).timeout(Duration.ofSeconds(30)).set("startup-wait", "30s");
  }

  private Rules rulesNode(String rules) {
    String block = "redis: {url: '%s', timeout: 30s, startup-wait: 30s}, %s";
    return Rules.of(Support.config(block.formatted(redis.url(), rules)));
  }

  @Test
  void aProviderIsAskedForEachAttemptAndItsFailureIsTheCauseOfTheOutage() throws Exception {
    AtomicReference<CredentialsProvider> now =
        new AtomicReference<>(
            () -> {
              throw new IOException("the vault is sealed");
            });
    try (Fleet fleet =
        node().credentials(() -> now.get().credentials()).onEvent(event -> {}).connect()) {
      assertThat(fleet.stats().outage().orElseThrow()).contains("the vault is sealed");
      for (var wrong : Map.of("pasword", "must be one of", "username", "WRONGPASS").entrySet()) {
        now.set(() -> Map.of(wrong.getKey(), "stranger"));
        Support.eventually(
            "a new cause", () -> fleet.stats().outage().orElseThrow().contains(wrong.getValue()));
      }
      now.set(() -> Map.of("username", "default", "password", "any"));
      Support.eventually("a login", () -> !fleet.stats().breakerOpen());
    }
  }

  @Test
  void twoNodesAdmitExactlyOneLimit() throws Exception {
    try (Fleet a = node().connect();
        Fleet b = node().connect()) {
      SharedLimiter here = a.limiter("l", "300/d");
      SharedLimiter there = b.limiter("l", "300/d");
      long allowed =
          Support.race(
              8,
              () ->
                  IntStream.range(0, 100)
                      .filter(
                          i ->
                              i % 2 == 0
                                  ? here.tryAcquire("k")
                                  : there.checkAsync(new byte[] {'k'}).join().isAllowed())
                      .count());
      assertThat(allowed).isEqualTo(300);
      assertThat(a.stats().calls()).isPositive();
      assertThat(a.stats().degraded() + b.stats().degraded()).isZero();
    }
  }

  @Test
  void sharedChargesArePeekedRefundedSettledAndReset() {
    try (Fleet fleet = node().connect();
        SharedLimiter limiter = fleet.limiter("l", "10/d")) {
      limiter.check("k", 2);
      SharedDecision decision = limiter.check("k", 3);
      assertThat(decision.source()).isEqualTo(Source.REDIS);
      assertThat(limiter.refund(decision).join()).isTrue();
      assertThat(limiter.refund(decision).join()).isFalse();
      assertThat(limiter.settle(limiter.check("k"), 4).join()).isTrue();
      assertThat(limiter.peekAsync("k", 1).join().remaining()).isEqualTo(4);
      limiter.setLimit(Limit.parse("20/d"));
      assertThat(limiter.limit().amount()).isEqualTo(20);
      assertThat(limiter.reset("k").join()).isTrue();
      assertThat(limiter.check("k").remaining()).isEqualTo(19);
      assertThatIllegalArgumentException().isThrownBy(() -> limiter.check("k", -1));
    }
  }

  @Test
  void aTurnIsReservedWithinTheWaitAndCancelled() {
    try (Fleet fleet = node().connect();
        SharedLimiter limiter = fleet.limiter("l", "leaky-bucket 1/h queue 9")) {
      Duration wait = Duration.ofMinutes(90);
      assertThat(limiter.reserve("k", 1, wait).delay()).isZero();
      SharedDecision second = limiter.reserveAsync("k", 1, wait).join();
      assertThat(second.delay()).isBetween(Duration.ofMinutes(50), Duration.ofHours(1));
      SharedDecision third = limiter.reserve("k", 1, wait);
      assertThat(third.isAllowed() || third.isDegradedRefusal()).isFalse();
      assertThat(limiter.cancel(second).join()).isTrue();
      assertThat(limiter.reserve(new byte[] {'k'}, 1, wait).isAllowed()).isTrue();
    }
  }

  @Test
  void aLimiterChoosesWhetherItLeases() throws Exception {
    Limit limit = Limit.parse("100000000/d");
    try (Fleet on = node().connect();
        Fleet off = node().set("lease", "off").connect()) {
      SharedLimiter exact = on.limiter("a", limit).lease(false).build();
      SharedLimiter leasing = off.limiter("b", limit).lease(true).build();
      Support.eventually(
          "leases",
          () -> {
            IntStream.range(0, 500)
                .forEach(i -> List.of(exact, leasing).forEach(l -> l.check("k")));
            return off.stats().leased() > 0;
          });
      assertThat(on.stats().leased()).isZero();
    }
  }

  @Test
  void noCallWaitsForAFrozenRedisAndStagesRunOffItsThread() throws Exception {
    try (Fleet fleet = node().connect();
        Rules rules = rulesNode("rules: {r: {limit: 5/d}}")) {
      SharedLimiter limiter = fleet.limiter("l", "5/d");
      redis.signal("STOP");
      CompletableFuture<String> thread =
          limiter.checkAsync("k").thenApply(d -> Thread.currentThread().getName());
      CompletableFuture<Verdict> verdict = rules.check(get("/")).future();
      assertThat(thread).isNotDone();
      assertThat(verdict).isNotDone();
      redis.signal("CONT");
      Support.eventually("the answer", thread::isDone);
      assertThat(thread).isCompletedWithValue("floodweir-async");
      assertThat(verdict.get().remaining()).isEqualTo(4);
    }
  }

  @Test
  void aCallerWhoIsIdentifiedWhileRedisAnswersMeetsTheirRules() throws Exception {
    try (Rules rules =
        rulesNode("rules: {all: {key: ip, limit: 99/h}, r: {key: user, limit: 2/h}}")) {
      redis.signal("STOP");
      List<Ticket> tickets = IntStream.range(0, 10).mapToObj(i -> rules.begin(get("/"))).toList();
      tickets.forEach(ticket -> ticket.identify(get("/"), new Identity().user("ann")));
      redis.signal("CONT");
      assertThat(tickets).filteredOn(ticket -> ticket.future().join().isAllowed()).hasSize(2);
    }
  }

  @Test
  void anOutageIsDecidedByOnFailureAndReported() throws Exception {
    List<Event> events = new CopyOnWriteArrayList<>();
    try (Fleet fleet = node().onEvent(events::add).connect()) {
      Limit limit = Limit.parse("100/d");
      SharedLimiter local = fleet.limiter("a", limit).localShare(0.1).maxKeys(100).build();
      SharedLimiter open = fleet.limiter("b", limit).onFailure(OnFailure.OPEN).build();
      SharedLimiter closed = fleet.limiter("c", limit).onFailure(OnFailure.CLOSED).build();
      redis.close();
      assertThat(IntStream.range(0, 50).filter(i -> local.tryAcquire("k"))).hasSize(10);
      assertThat(local.check("k").source()).isEqualTo(Source.LOCAL);
      assertThat(local.check("k").isDegradedRefusal()).isTrue();
      assertThat(closed.check("k").isDegradedRefusal()).isFalse();
      assertThat(open.check("k").source()).isEqualTo(Source.FAILED_OPEN);
      assertThat(closed.check("k").source()).isEqualTo(Source.FAILED_CLOSED);
      assertThat(fleet.stats().outage()).isPresent();

      redis.start();
      Support.eventually(
          "Redis's return", () -> !open.check("k").isDegraded() && events.size() > 1);
      assertThat(events).hasExactlyElementsOfTypes(Event.RedisDown.class, Event.RedisUp.class);
    }
  }

  @Test
  void rulesShareTheirLimitsAndTheirKeysCanBeInspected() throws Exception {
    String block = "rules: {r: {key: user, limit: 100/d, count-status: 401}}";
    Identity ann = new Identity().user("ann");
    try (Rules a = rulesNode(block);
        Rules b = rulesNode(block)) {
      AtomicInteger turn = new AtomicInteger();
      long allowed =
          Support.race(
              8,
              () -> {
                long passed = 0;
                for (int i = 0; i < 25; i++) {
                  Ticket ticket = (turn.getAndIncrement() % 2 == 0 ? a : b).begin(get("/"));
                  ticket.await();
                  ticket.identify(get("/"), ann);
                  passed +=
                      (i % 2 == 0 ? ticket.await() : ticket.future().get()).isAllowed() ? 1 : 0;
                  ticket.end(401);
                }
                return passed;
              });
      assertThat(allowed).isEqualTo(100);
      KeyState state = b.peek("r", "ann", null).get();
      assertThat(state.shared()).isTrue();
      assertThat(state.limits().get(0).remaining()).isZero();
      assertThat(a.reset("r", "ann").get()).isTrue();
      assertThat(a.check(get("/"), ann).await().remaining()).isEqualTo(99);
      assertThat(a.redis().orElseThrow().up()).isTrue();
    }
  }

  @Test
  void aRuleThatFailsClosedAnswers503() throws Exception {
    try (Rules rules = rulesNode("rules: {r: {limit: 5/d, on-failure: closed}}")) {
      redis.close();
      Verdict verdict = rules.check(get("/")).await();
      assertThat(verdict).hasToString("Verdict[503 UNAVAILABLE by r]");
      assertThat(verdict.isDegraded()).isTrue();
      Support.eventually(
          "the event",
          () -> rules.drainEvents().stream().anyMatch(Event.RedisDown.class::isInstance));
    }
  }

  @Test
  void closeAnswersPendingCallsAndEndsTheThread() throws Exception {
    Fleet fleet = node().connect();
    SharedLimiter limiter = fleet.limiter("l", "5000/d");
    limiter.check("k");
    var pending = IntStream.range(0, 500).mapToObj(i -> limiter.checkAsync("k")).toList();
    fleet.close();
    assertThat(pending).allMatch(decision -> decision.join().isAllowed());
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().equals("floodweir-redis"));
    assertThat(limiter.check("k").isDegraded()).isTrue();
    assertThatIllegalStateException().isThrownBy(fleet::stats);
  }

  @Test
  void anOpenFleetLetsTheJvmExit() throws Exception {
    var java = Support.java(Support.THIS_JDK, Child.class.getName(), "redis", redis.url());
    assertThat(Support.output(java)).isEqualTo("100");
  }

  @Test
  void aBadSettingIsRefusedWithoutShowingThePassword() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> node().set("timout", "5ms").connect())
        .withMessageContaining("timout");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Fleet.connect("rediz://:hunter2@127.0.0.1"))
        .withMessageNotContaining("hunter2");
  }
}
