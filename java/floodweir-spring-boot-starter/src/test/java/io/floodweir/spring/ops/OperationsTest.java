package io.floodweir.spring.ops;

import static io.floodweir.spring.ops.Shop.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import io.floodweir.Rules;
import io.floodweir.spring.RulesReloader;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.slf4j.LoggerFactory;

class OperationsTest {
  private static final String RULES =
      """
      floodweir:
        rules:
          everyone: {key: global, limit: 100/h}
          api: {match: "GET /api/{id}", key: ip, limit: 2/h, ban: {after: 200/h, for: 1h}}
          secret: {match: GET /api/keyed/**, key: "header:Authorization", limit: 1/h}
      """;
  private static final String KEY = "/actuator/floodweir/api?key=ip%3D127.0.0.1";

  private static List<ILoggingEvent> capture(String name) {
    List<ILoggingEvent> events = new CopyOnWriteArrayList<>();
    AppenderBase<ILoggingEvent> appender =
        new AppenderBase<>() {
          @Override
          protected void append(ILoggingEvent event) {
            events.add(event);
          }
        };
    appender.start();
    Logger logger = (Logger) LoggerFactory.getLogger(name);
    logger.setLevel(Level.INFO);
    logger.setAdditive(false);
    logger.addAppender(appender);
    return events;
  }

  private static void awaitMetrics(TestApp app, String... lines) {
    eventually()
        .untilAsserted(
            () -> assertThat(app.get("/actuator/prometheus").body().lines()).contains(lines));
  }

  @ParameterizedTest
  @EnumSource(Stack.class)
  void refusalsShowInMetersLogsAndTheEndpoint(Stack stack) {
    try (TestApp app = Shop.on(stack, RULES).start()) {
      List<ILoggingEvent> log = capture("io.floodweir.refusals");
      for (int id = 0; id < 3; id++) {
        app.get("/api/" + id);
      }
      awaitMetrics(
          app,
          "rate_limit_allowed_total{endpoint=\"GET /api/{id}\",policy=\"api\"} 2.0",
          "rate_limit_blocked_total{endpoint=\"GET /api/{id}\",policy=\"api\"} 1.0",
          "rate_limit_requests_total{outcome=\"blocked\"} 1.0",
          "rate_limit_keys{policy=\"api\"} 1.0",
          "rate_limit_available{policy=\"everyone\"} 98.0",
          "rate_limit_waiting 0.0");

      eventually().until(() -> !log.isEmpty());
      assertThat(
              log.get(0).getKeyValuePairs().stream()
                  .collect(Collectors.toMap(pair -> pair.key, pair -> pair.value)))
          .containsAllEntriesOf(
              Map.of(
                  "floodweir.identity", "ip=127.0.0.1",
                  "floodweir.rule", "api",
                  "floodweir.limit", "2/h",
                  "floodweir.window_ms", 3_600_000L,
                  "floodweir.used", 2L,
                  "floodweir.decision", "limited"));
      assertThat(log.get(0).getFormattedMessage()).contains("rule=api");

      // The top refused are sampled.
      eventually()
          .untilAsserted(
              () -> {
                for (int i = 0; i < 20; i++) {
                  app.get("/api/keyed/x", "Authorization", "Bearer a-very-secret-token");
                }
                assertThat(app.get("/actuator/floodweir").body())
                    .contains(
                        "\"limits\":[\"2/h\"]", "\"rule\":\"secret\"", "\"redis\":\"not used\"")
                    .doesNotContain("very-secret");
              });
      eventually().until(() -> log.size() > 1);
      assertThat(log).noneMatch(event -> event.getFormattedMessage().contains("very-secret"));

      assertThat(app.get(KEY).body()).contains("\"remaining\":0", "\"resetAfter\":\"PT1H\"");
      assertThat(app.get("/actuator/floodweir/everyone").body()).contains("\"remaining\":97");
      assertThat(app.get("/actuator/floodweir/nothing?key=x").status()).isEqualTo(400);
      assertThat(app.send("DELETE", KEY, "").status()).isIn(404, 405);
      assertThat(app.get("/api/1").status()).isEqualTo(429);
      assertThat(app.get("/actuator/health/floodweir").body()).contains("\"status\":\"UP\"");

      app.bean(RulesReloader.class).reload("floodweir.rules.added: {match: /new, limit: 1/h}");
      awaitMetrics(
          app,
          "rate_limit_allowed_total{endpoint=\"GET /api/{id}\",policy=\"api\"} 2.0",
          "rate_limit_blocked_total{endpoint=\"/new\",policy=\"added\"} 0.0");
      app.bean(RulesReloader.class).reload("");
      assertThat(app.get("/actuator/prometheus").body()).doesNotContain("policy=\"added\"");
    }
  }

  @Test
  void onceAllowedAResetLiftsABan() {
    try (TestApp app =
        Shop.on(Stack.TOMCAT, Manual.page("operations.md").block("yaml", 0))
            .properties(
                "floodweir.rules.api.key=ip",
                "floodweir.rules.api.limit=1/h",
                "floodweir.rules.api.ban.after=1/h",
                "floodweir.rules.api.ban.for=1d")
            .start()) {
      for (int i = 0; i < 3; i++) {
        app.get("/api/1");
      }
      assertThat(app.get(KEY).body()).contains("\"bannedFor\":\"PT24H\"");
      assertThat(app.send("DELETE", KEY, "").body()).isEqualTo("{\"confirmed\":true}");
      assertThat(app.get("/api/1").status()).isEqualTo(200);
    }
  }

  @Test
  void anOutageShowsInHealthAndTheLogButLeavesTheServiceUp() {
    try (RedisServer redis = RedisServer.start("--requirepass", "hunter2");
        TestApp app =
            Shop.on(Stack.TOMCAT, "floodweir.rules.api.limit: 100000/s")
                .properties("floodweir.redis.url=" + redis.url().replace("//", "//:hunter2@"))
                .properties("floodweir.redis.timeout=10s")
                .systemClock()
                .start()) {
      List<ILoggingEvent> log = capture("io.floodweir.redis");
      eventually().until(() -> app.bean(Rules.class).redis().orElseThrow().up());
      assertThat(app.get("/actuator/health/floodweir").body()).contains("\"redis\":\"up\"");

      redis.close();
      eventually()
          .untilAsserted(
              () -> {
                assertThat(app.get("/api/1").status()).isEqualTo(200);
                assertThat(app.get("/actuator/health/floodweir").body())
                    .contains("\"status\":\"DEGRADED\"", "\"since\":", "\"error\":");
              });
      Reply health = app.get("/actuator/health");
      assertThat(health.status()).isEqualTo(200);
      // Only the overall status is outside every inner object.
      assertThat(health.body().replaceAll("\"components\":\\{.*\\}(?=.)", ""))
          .contains("\"status\":\"UP\"");
      assertThat(health.body() + app.get("/actuator/floodweir").body()).doesNotContain("hunter2");
      awaitMetrics(app, "rate_limit_redis_up 0.0");

      try (RedisServer again = RedisServer.startOn(redis.port(), "--requirepass", "hunter2")) {
        eventually()
            .untilAsserted(
                () -> {
                  app.get("/api/1");
                  assertThat(log)
                      .extracting(ILoggingEvent::getLevel)
                      .endsWith(Level.WARN, Level.INFO);
                });
        assertThat(app.get("/actuator/health/floodweir").body()).contains("\"status\":\"UP\"");
        assertThat(log).noneMatch(event -> event.getFormattedMessage().contains("hunter2"));
      }
    }
  }
}
