package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.ManualClock;
import io.floodweir.Rules;
import io.floodweir.spring.config.EnvironmentRules;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.ConfigurableEnvironment;
import org.yaml.snakeyaml.Yaml;

/** Runs the calendar vectors over HTTP. Unlike the others, they hold only at their own dates. */
@SuppressWarnings("unchecked")
class QuotaVectorsTest {
  @RegisterExtension
  static final SharedApps APPS =
      new SharedApps(app -> app.with(Endpoints.class, Identities.class, OneClock.class));

  static class OneClock {
    @Bean
    Rules rules(ConfigurableEnvironment environment, ListableBeanFactory beans, ManualClock clock) {
      return Rules.builder(EnvironmentRules.read(environment, beans, List.of()))
          .clock(clock)
          .redisUsesClock(true)
          .build();
    }
  }

  @ParameterizedTest
  @EnumSource
  void quotasHoldLocallyAndOnRedis(Stack stack) {
    List<Map<String, Object>> cases = read("quotas.json");
    read("settings.json").stream().filter(QuotaVectorsTest::hasBillingDates).forEach(cases::add);
    assertThat(cases).isNotEmpty();
    try (RedisServer redis = RedisServer.start()) {
      for (Map<String, Object> vector : cases) {
        Map<String, Object> block = new HashMap<>((Map<String, Object>) vector.get("floodweir"));
        run(stack, block, vector);
        block.put(
            "redis",
            Map.of(
                "url",
                redis.url(),
                "application",
                "case-" + cases.indexOf(vector),
                "timeout",
                "10s",
                "startup-wait",
                "30s",
                "on-failure",
                "closed"));
        TestApp app = run(stack, block, vector);
        assertThat(app.bean(Rules.class).redis().orElseThrow().calls()).isPositive();
      }
      APPS.on(stack, "enabled: true");
    }
  }

  private static List<Map<String, Object>> read(String file) {
    return new Yaml().load(Manual.read(Manual.ROOT.resolve("tests/vectors/" + file)));
  }

  /** Such a case runs here, and not at the later dates of {@link RequestVectorsTest}. */
  static boolean hasBillingDates(Map<String, Object> vector) {
    return vector.get("floodweir").toString().contains("anchor=");
  }

  private static TestApp run(Stack stack, Map<String, Object> block, Map<String, Object> vector) {
    List<Map<String, Object>> requests = (List<Map<String, Object>>) vector.get("requests");
    // The clock may go back while there are no rules.
    APPS.on(stack, "enabled: true").clock().set(time(requests.get(0)));
    TestApp app = APPS.on(stack, new Yaml().dump(block));
    for (Map<String, Object> request : requests) {
      app.clock().set(time(request));
      Reply reply =
          app.get(
              (String) request.get("path"), RequestVectorsTest.headers(request, "X-Forwarded-For"));
      Map<String, Object> expected = (Map<String, Object>) request.get("expect");
      assertThat(reply.status()).as("%s in %s", request, block).isEqualTo(expected.get("status"));
      ((Map<String, String>) expected.getOrDefault("headers", Map.of()))
          .forEach(
              (name, value) ->
                  assertThat(reply.header(name)).as("%s in %s", request, block).isEqualTo(value));
    }
    return app;
  }

  private static Instant time(Map<String, Object> request) {
    return Instant.ofEpochSecond(((Number) request.get("time")).longValue());
  }
}
