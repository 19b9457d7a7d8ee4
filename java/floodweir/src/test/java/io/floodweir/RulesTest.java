package io.floodweir;

import static io.floodweir.Support.config;
import static io.floodweir.Support.get;
import static io.floodweir.Support.rules;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.entry;

import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RulesTest {
  private static final String LOGIN =
      "rules: {login: {match: GET /login, key: ip, limit: 1/m, ban: {after: 1/m, for: 1h}}}";

  private static int status(Rules rules, Request request) {
    return rules.check(request).verdict().status();
  }

  @Test
  void aVerdictCarriesItsResponse() {
    Rules rules = rules(LOGIN);
    Verdict allowed = rules.check(get("/login")).verdict();
    assertThat(List.of(allowed.limit(), allowed.remaining())).containsExactly(1L, 0L);
    assertThat(allowed.resetEpochSecond()).isEqualTo(Support.START.getEpochSecond() + 60);
    assertThat(allowed.resetAfter()).hasMinutes(1);
    assertThat(allowed.body()).isEmpty();
    assertThat(rules.check(get("/")).verdict().hasQuota()).isFalse();

    Verdict refused = rules.check(get("/login")).verdict();
    assertThat(refused).hasToString("Verdict[429 LIMITED by login]");
    assertThat(refused.retryAfter()).contains(Duration.ofMinutes(1));
    assertThat(refused.retryAfterSeconds()).hasValue(60);
    assertThat(refused.body()).startsWith("{").contains("login");
    Map<String, String> headers = new HashMap<>();
    refused.headers(headers, Map::put);
    assertThat(headers)
        .contains(entry("Retry-After", "60"), entry("Content-Type", "application/problem+json"));

    rules.check(get("/login"));
    assertThat(rules.check(get("/login")).verdict().isBanned()).isTrue();
  }

  @Test
  void softRulesAndIetfHeadersReachAnAllowedResponse() {
    Rules rules = rules("headers: ietf, rules: {r: {limit: 1/m, mode: soft}}");
    rules.check(get("/"));
    Verdict verdict = rules.check(get("/")).verdict();
    assertThat(verdict.isAllowed()).isTrue();
    assertThat(verdict.warning()).contains("r");
    Map<String, String> headers = new HashMap<>();
    verdict.headers(headers::put);
    assertThat(headers).containsOnlyKeys("RateLimit", "RateLimit-Policy", "X-RateLimit-Warning");
  }

  @Test
  void aPeerIsOneKeyAsTextAndAsAnAddress() throws Exception {
    Rules rules = rules(LOGIN);
    for (String peer : List.of("192.0.2.7", "2001:db8::1")) {
      assertThat(status(rules, get("/login").peer(peer))).isEqualTo(200);
      assertThat(status(rules, get("/login").peer(InetAddress.getByName(peer)))).isEqualTo(429);
    }
  }

  @Test
  void headersQueriesAndFormsReachTheirKeys() {
    Rules rules = rules("rules: {r: {match: /in, key: 'param:name+header:X-Shop', limit: 1/m}}");
    assertThat(rules.needs().headers()).containsExactly("forwarded", "x-forwarded-for", "x-shop");
    assertThat(rules.needs().params()).containsExactly("name");
    assertThat(rules.readsForm("POST", "/in")).isTrue();
    assertThat(rules.readsForm("POST", "/out")).isFalse();

    Request first = get("/in").query("name=zo%C3%AB").header("a", null);
    IntStream.range(0, 9).forEach(i -> first.header("other-" + i, "v"));
    assertThat(status(rules, first.header("X-SHOP", "1"))).isEqualTo(200);
    assertThat(status(rules, get("/in").form("name", "Zoë").header("x-shop", "1"))).isEqualTo(429);
    assertThat(status(rules, get("/in").form("name", "Zoë").header("x-shop", "2"))).isEqualTo(200);
  }

  @Test
  void anOversizedRequestIsRefused() {
    Verdict verdict = rules(LOGIN).check(get("/login").query("a".repeat(1 << 20))).verdict();
    assertThat(verdict.reason()).isEqualTo(Verdict.Reason.MALFORMED);
  }

  @Test
  void anIdentityBringsItsPlanOwnLimitsAndCost() {
    Rules rules =
        rules("rules: {r: {key: tenant, limit: 10/m, plans: {pro: 20/m}, cost: 'attr:n'}}");
    Identity who = new Identity().user("u").tenant("t").attr("n", "4");
    assertThat(rules.check(get("/"), who).verdict().remaining()).isEqualTo(6);
    assertThat(rules.check(get("/"), who.plan("pro")).verdict().remaining()).isEqualTo(12);
    assertThat(rules.check(get("/"), who.limit("r", "30/m")).verdict().remaining()).isEqualTo(18);
  }

  @Test
  void aNamedLimiterIsReachedFromCode() {
    Rules rules = rules("limiters: {sms: {limit: 3/h, plans: {pro: 9/h}}}");
    assertThat(rules.hasLimiter("sms")).isTrue();
    assertThat(rules.acquire("sms", "+1555").verdict().remaining()).isEqualTo(2);
    assertThat(rules.acquire("sms", new Call("+1555").cost(3)).verdict().status()).isEqualTo(429);
    assertThat(rules.acquire("sms", new Call("k").plan("pro")).verdict().limit()).isEqualTo(9);
    assertThat(rules.acquire("sms", new Call(null).limit("5/s")).verdict().limit()).isEqualTo(5);
    assertThat(rules.acquire("sms", new Call("k").cost(4)).verdict().reason())
        .isEqualTo(Verdict.Reason.TOO_COSTLY);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> rules.acquire("smss", "k"))
        .withMessageContaining("smss");
  }

  @Test
  void aReloadKeepsStateAndABadOneKeepsTheRules() {
    Rules rules = rules("rules: {r: {limit: fixed-window 1/m}}");
    rules.check(get("/"));
    rules.reload(config("rules: {r: {limit: fixed-window 1/m}, s: {key: user-agent, limit: 9/s}}"));
    assertThat(rules.needs().headers()).contains("user-agent");
    assertThatExceptionOfType(InvalidRulesException.class)
        .isThrownBy(() -> rules.reload(config("rules: {r: {limit: 1/s burst 0}}")));
    assertThat(status(rules, get("/"))).isEqualTo(429);
  }

  @Test
  void aMistakeInFlatEntriesNamesItsOrigin() {
    var entry = new RulesConfig.Entry("floodweir.rules.api.limt", "5/m", "app.yml:3:7");
    assertThatExceptionOfType(InvalidRulesException.class)
        .isThrownBy(() -> Rules.of(RulesConfig.ofEntries(List.of(entry))))
        .withMessageContaining("app.yml:3:7")
        .satisfies(
            e ->
                assertThat(e.problems())
                    .anyMatch(
                        p -> p.origin().equals(entry.origin()) && p.name().equals(entry.name())));
  }

  @Test
  void aFileIsReadAsItWasSaved(@TempDir Path folder) throws Exception {
    String text = "\uFEFFfloodweir:\r\n  rules:\r\n    r: {limit: 5/m} # café\r\n";
    for (String encoding : List.of("UTF-8", "UTF-16LE")) {
      Path file = Files.write(folder.resolve("rules.yml"), text.getBytes(encoding));
      assertThat(RulesConfig.ofFile(file).validate().rules().get(0).limits())
          .containsExactly("5/m");
    }
  }

  @Test
  void theRulesAndTheSchemaDescribeThemselves() {
    RulesDescription description =
        rules(
                "exclude: /up, probes: /live, rules: {r: {limit: 5/m, plans: {pro: 9/m}, count-status: 401}}")
            .describe();
    assertThat(description.exclude()).containsExactly("/up");
    assertThat(description.probes()).containsExactly("/live");
    assertThat(description.redis()).isEmpty();
    RulesDescription.Rule rule = description.rules().get(0);
    assertThat(rule.plans()).containsExactly(entry("pro", List.of("9/m")));
    assertThat(List.of(rule.mode(), rule.needsIdentity(), rule.countStatus()))
        .isEqualTo(List.of("enforce", true, List.of(401)));
    assertThat(RulesConfig.schema())
        .anyMatch(s -> s.name().equals("rules.*.mode") && s.values().contains("shadow"))
        .anyMatch(
            s -> s.name().equals("max-memory") && s.defaultValue().orElseThrow().equals("256MB"));
  }

  @Test
  void operatorsSeeRefusalsAndCanResetAKey() {
    Rules rules = rules("rules: {r: {match: /a, key: ip, limit: 2/m}}");
    IntStream.range(0, 3000).forEach(i -> rules.check(get("/a")));
    assertThat(rules.metrics())
        .filteredOn(sample -> sample.name().equals("rate_limit_blocked_total"))
        .anyMatch(s -> s.counter() && s.value() == 2998 && s.labels().get("policy").equals("r"));
    assertThat(rules.prometheus()).contains("rate_limit_allowed_total{");
    assertThat(rules.redis()).isEmpty();
    assertThat(rules.topRefused()).extracting(Offender::identity).containsExactly("ip=192.0.2.1");
    Event first = rules.drainEvents().get(0);
    assertThat(first)
        .isEqualTo(
            new Event.Refusal(
                first.line(),
                Support.START,
                "ip=192.0.2.1",
                "r",
                "/a",
                Optional.of("2/m"),
                Duration.ofMinutes(1),
                2,
                1,
                "enforce",
                Verdict.Reason.LIMITED,
                Optional.of(Duration.ofSeconds(30)),
                0));

    assertThat(rules.peek("r", "192.0.2.1", null).join().limits())
        .containsExactly(
            new KeyState.LimitState(
                "2/m", 2, 0, 0, Duration.ofMinutes(1), Support.START.plusSeconds(60), false));
    assertThat(rules.reset("r", "192.0.2.1")).isCompletedWithValue(true);
    assertThat(status(rules, get("/a"))).isEqualTo(200);
  }

  @Test
  void signalsShrinkAnAdaptiveRule() {
    ManualClock clock = new ManualClock(Support.START);
    RulesConfig config = config("rules: {r: {key: global, limit: 1000/s, adaptive: {cpu: 0.5}}}");
    Rules rules = Rules.builder(config).clock(clock).build();
    assertThat(List.of(rules.needs().cpu(), rules.needs().queue())).containsExactly(true, false);
    for (int i = 0; i < 5; i++) {
      clock.advance(Duration.ofSeconds(1));
      rules.report(0.99, Double.NaN, Double.NaN);
    }
    assertThat(rules.metrics()).anyMatch(s -> s.name().equals("rate_limit_scale") && s.value() < 1);
  }

  @Test
  void anAllowedRequestLeavesLittleGarbage() {
    Rules rules = rules("rules: {r: {key: ip, limit: 1000000/s}}");
    Runnable request = () -> rules.check(get("/a").query("b=c")).verdict().headers((n, v) -> {});
    assertThat(Support.garbage(request)).isLessThan(256);
  }
}
