package io.floodweir;

import static io.floodweir.Support.HOUR;
import static io.floodweir.Support.START;
import static io.floodweir.Support.frozen;
import static io.floodweir.Support.get;
import static io.floodweir.Support.on;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(300)
class QuotaTest {
  private static final Anchor THE_20TH = Anchor.parse("2026-06-20T09:00[Asia/Seoul]");
  private static final Instant JANUARY_20 = Instant.parse("2027-01-20T00:00:00Z");

  @Test
  void typedLimitsAndAnchorsEqualTheirSpellings() {
    Limit limit = Limit.calendar(5, ChronoUnit.MONTHS).withAnchor(THE_20TH);
    assertThat(limit).isEqualTo(Limit.parse("5/month from 2026-06-20T09:00 in Asia/Seoul"));
    assertThat(limit.algorithm()).isEqualTo(Algorithm.CALENDAR);
    assertThat(limit.anchor()).contains(THE_20TH);
    assertThat(Limit.concurrent(3)).isEqualTo(Limit.parse("concurrent 3"));
    assertThat(Limit.concurrent(3).algorithm()).isEqualTo(Algorithm.CONCURRENT);
    LocalDate day = LocalDate.of(2027, 1, 31);
    for (String utc : List.of("Z", "UTC", "UT")) {
      assertThat(Anchor.of(day.atStartOfDay(ZoneId.of(utc)))).isEqualTo(Anchor.of(day));
    }
    for (String offset : List.of("+09:00", "GMT+9", "UTC+09:00")) {
      assertThat(Anchor.of(day.atStartOfDay(ZoneId.of(offset)))).hasToString("2027-01-31[+09:00]");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Anchor.parse("31/01/2027"))
        .withMessageContaining("2027-01-31");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Limit.calendar(5, ChronoUnit.HOURS))
        .withMessageContaining("a day, week");
    assertThatIllegalArgumentException().isThrownBy(() -> Limit.parse("5/s").withAnchor(THE_20TH));
  }

  @Test
  void aGrantLapsesOnTheCustomersBillingDate() {
    ManualClock clock = new ManualClock(START);
    Limiter limiter = on(clock, "10/month");
    assertThat(limiter.check("k", 10, THE_20TH).remaining()).isZero();
    limiter.grant(new byte[] {'k'}, 5, THE_20TH);
    assertThat(limiter.usage("k", THE_20TH))
        .isEqualTo(new Usage(limiter.limit().toString(), 10, 5, 5, JANUARY_20, false));
    clock.set(JANUARY_20);
    assertThat(limiter.usage("k", THE_20TH).remaining()).isEqualTo(10);
    assertThatIllegalArgumentException().isThrownBy(() -> limiter.grant("k", -1, null));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> frozen("5/s").grant("k", 1, null))
        .withMessageContaining("calendar or fixed window");
  }

  @Test
  void onlyWindowsFollowTheWallClock() {
    ManualClock clock = new ManualClock(START);
    Limiter window = on(clock, "calendar 1/day");
    Limiter bucket = on(clock, "1/d");
    assertThat(window.tryAcquire("k") && bucket.tryAcquire("k")).isTrue();
    clock.setWallTime(JANUARY_20);
    assertThat(List.of(clock.now(), clock.wallTime())).containsExactly(START, JANUARY_20);
    assertThat(window.tryAcquire("k")).isTrue();
    assertThat(bucket.tryAcquire("k")).isFalse();
  }

  @Test
  void aPauseHoldsACallThatWasWaitingForItsTurn() throws Exception {
    ManualClock clock = new ManualClock(START);
    Limiter limiter = on(clock, "1/s");
    limiter.check("k");
    CompletableFuture<Decision> waiting = limiter.acquireAsync("k", 1, HOUR);
    limiter.pause("k", Duration.ofDays(1));
    assertThat(limiter.pausedFor("k")).contains(Duration.ofDays(1));
    assertThat(waiting.get().retryAfter()).contains(Duration.ofDays(1));
    limiter.reset("k");
    assertThat(limiter.pausedFor("k")).isEmpty();
  }

  @Test
  void aWaitOutlastsAShortPause() throws Exception {
    Limiter limiter = Limiter.of("100/s");
    long start = System.nanoTime();
    limiter.pause("k", Duration.ofMillis(50));
    assertThat(limiter.acquire("k", 1, HOUR).isAllowed()).isTrue();
    assertThat(Duration.ofNanos(System.nanoTime() - start)).isGreaterThan(Duration.ofMillis(49));
  }

  @Test
  void theMostDeniedSayWhen() {
    Limiter limiter = frozen("1/h");
    for (int i = 0; i < 2000; i++) {
      limiter.check("k");
    }
    assertThat(limiter.mostDenied()).extracting(KeyCount::lastSeen).containsExactly(START);
  }

  @Test
  void aSavedLimiterLoadsAndADamagedFileIsLeftAlone(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("limiter.state");
    Limiter.Builder builder =
        Limiter.builder(Limit.parse("10/month")).clock(new ManualClock(START));
    Limiter first = builder.load(file);
    first.check("k", 7);
    first.save(file);
    assertThat(builder.load(file).usage("k", null).used()).isEqualTo(7);
    assertThatIOException()
        .isThrownBy(() -> first.save(folder.resolve("missing/state")))
        .withMessageContaining("missing");
    Files.writeString(file, "something else");
    assertThatIOException().isThrownBy(() -> builder.load(file));
    assertThat(file).hasContent("something else");
  }

  @Test
  void rulesKeepAnAccountInTheirStateFile(@TempDir Path folder) throws Exception {
    Path file = folder.resolve("rules.state");
    Files.writeString(file, "damaged");
    String block =
        "state-file: '%s', state-interval: 1d, rules: {api: {key: tenant, limit: 10/month, plans: {pro: 100/month}, anchor: 'attr:date', warn-at: 50%%}}"
            .formatted(file);
    Identity caller = new Identity().tenant("a&b").plan("pro").attr("date", THE_20TH.toString());
    try (Rules rules = Support.rules(block)) {
      assertThat(rules.drainEvents()).singleElement().isInstanceOf(Event.StateFileError.class);
      assertThatThrownBy(() -> Support.rules(block)).hasMessageContaining("in use");
      for (int i = 0; i < 60; i++) {
        rules.check(get("/"), caller);
      }
      Event.QuotaWarning warning = (Event.QuotaWarning) rules.drainEvents().get(0);
      assertThat(List.of(warning.percent(), warning.plan(), warning.resetsAt()))
          .containsExactly(50, Optional.of("pro"), JANUARY_20);
      Account account = rules.account("api", caller);
      assertThat(rules.grant("api", account, 5).join()).isTrue();
      assertThat(file).doesNotExist();
      rules.save();
      assertThat(file).exists();
      assertThat(rules.pause("api", account.key(), HOUR).join()).isTrue();
      assertThatIllegalArgumentException().isThrownBy(() -> rules.account("api", null));
    }
    try (Rules rules = Support.rules(block)) {
      KeyState state = rules.usage("api", rules.account("api", caller)).join();
      assertThat(state.pausedFor()).contains(HOUR);
      assertThat(state.limits().get(0))
          .extracting("used", "granted", "resetsAt")
          .containsExactly(60L, 5L, JANUARY_20);
      assertThat(rules.check(get("/"), caller).verdict().reason()).isEqualTo(Verdict.Reason.PAUSED);
    }
  }

  @Test
  void aCallGivesItsBillingDate() {
    Rules rules = Support.rules("limiters: {sms: {limit: 10/month}}");
    Verdict verdict = rules.acquire("sms", new Call("k").anchor(THE_20TH.toString())).verdict();
    assertThat(verdict.resetEpochSecond()).isEqualTo(JANUARY_20.getEpochSecond());
  }

  @Test
  void nodesShareUsageGrantsPausesAndPermits(@TempDir Path folder) throws Exception {
    try (RedisServer redis = new RedisServer(folder);
        Fleet one = connect(redis);
        Fleet other = connect(redis)) {
      SharedLimiter here = one.limiter("api", "10/year");
      SharedLimiter there = other.limiter("api", "10/year");
      LocalDate since = LocalDate.now(ZoneOffset.UTC).withDayOfMonth(15).minusMonths(3);
      Anchor anchor = Anchor.of(since);
      assertThat(here.check("k", 4, anchor).remaining()).isEqualTo(6);
      assertThat(there.grant("k", 5, anchor).join()).isTrue();
      assertThat(there.checkAsync("k", 1, anchor).join().remaining()).isEqualTo(10);
      assertThat(here.usage("k", anchor).join())
          .isEqualTo(
              new Usage(
                  here.limit().toString(),
                  5,
                  5,
                  10,
                  since.plusYears(1).atStartOfDay().toInstant(ZoneOffset.UTC),
                  false));
      assertThat(here.pause("k", HOUR).join()).isTrue();
      assertThat(there.check("k").isPaused()).isTrue();

      SharedLimiter exports = one.limiter("exports", "concurrent 1");
      SharedLimiter theirs = other.limiter("exports", "concurrent 1");
      try (Permit permit = exports.tryPermit("k")) {
        assertThat(permit.isAllowed()).isTrue();
        assertThat(theirs.tryPermit("k").isAllowed()).isFalse();
      }
      assertThatIllegalArgumentException().isThrownBy(() -> exports.tryAcquire("k"));
      Support.eventually("the release", () -> theirs.usage("k", null).join().used() == 0);

      redis.signal("STOP");
      CompletableFuture<SharedDecision> cancelled = exports.checkAsync("c");
      assertThat(cancelled.cancel(false)).isTrue();
      redis.signal("CONT");
      Support.eventually("the release", () -> exports.usage("c", null).join().used() == 0);
    }
  }

  @Test
  void aPermitThatOutlivesItsSharedLimiterIsStillReleased(@TempDir Path folder) throws Exception {
    try (RedisServer redis = new RedisServer(folder);
        Fleet one = connect(redis);
        Fleet other = connect(redis)) {
      SharedLimiter exports = one.limiter("exports", "concurrent 1");
      SharedLimiter theirs = other.limiter("exports", "concurrent 1");
      try (Permit permit = exports.tryPermit("k")) {
        assertThat(permit.isAllowed()).isTrue();
        exports.close();
        assertThatThrownBy(() -> exports.check("k")).isInstanceOf(IllegalStateException.class);
      }
      Support.eventually("the release", () -> theirs.usage("k", null).join().used() == 0);
    }
  }

  private static Fleet connect(RedisServer redis) {
    return Fleet.builder(redis.url())
        .set("application", "shop")
        .set("startup-wait", "30s")
        .timeout(Duration.ofSeconds(10))
        .connect();
  }
}
