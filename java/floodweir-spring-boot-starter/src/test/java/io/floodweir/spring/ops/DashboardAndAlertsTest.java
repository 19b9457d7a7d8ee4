package io.floodweir.spring.ops;

import static io.floodweir.spring.ops.Shop.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.Rules;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.json.JsonParserFactory;

/** A real Prometheus scrapes a real service, and runs what {@code ops/} ships. */
class DashboardAndAlertsTest {
  private static final String RULES =
      """
      floodweir:
        redis.timeout: 10s
        state-interval: 1s
        rules:
          everyone: {key: global, limit: 10000/s, adaptive: {in-flight: 1000}}
          api: {match: /api/one, key: ip, limit: 1/h, ban: {after: 5/h, for: 1h}}
          calm: {match: /api/calm, key: ip, limit: concurrent 10}
          trial: {match: /api/flood, key: ip, limit: 1/h, mode: shadow}
          small: {match: /api/flood, key: "header:Client", limit: 5/h, max-keys: 10, scope: local}
      """;
  private static final String DASHBOARD = Manual.read(Manual.ROOT.resolve("ops/dashboard.json"));
  private static final String ALERTS = Manual.read(Manual.ROOT.resolve("ops/alerts.yml"));

  private static List<String> all(String pattern, String text) {
    return Pattern.compile(pattern).matcher(text).results().map(m -> m.group(1)).toList();
  }

  private static List<Map<?, ?>> list(Map<?, ?> object, String field) {
    return object.get(field) instanceof List<?> items
        ? items.stream().<Map<?, ?>>map(item -> (Map<?, ?>) item).toList()
        : List.of();
  }

  @Test
  void everyPanelHasDataAndEveryAlertTripsOnItsFault(@TempDir Path folder) throws IOException {
    Path state = Files.createDirectory(folder.resolve("state"));
    try (RedisServer redis = RedisServer.start();
        TestApp app =
            Shop.on(Stack.TOMCAT, RULES)
                .properties("floodweir.redis.url=" + redis.url())
                .properties("floodweir.state-file=" + state.resolve("floodweir.state"))
                .systemClock()
                .start();
        Prometheus prometheus = Prometheus.scraping(app.port(), folder)) {
      eventually().until(() -> app.bean(Rules.class).redis().orElseThrow().up());
      List<String> exported = all("(?m)^(rate_limit_\\w+)", app.get("/actuator/prometheus").body());
      assertThat(exported)
          .hasSameElementsAs(all("(?m)^(rate_limit_\\w+)", app.bean(Rules.class).prometheus()))
          .hasSameElementsAs(all("(rate_limit_\\w+)", DASHBOARD + ALERTS))
          .hasSameElementsAs(all("(rate_limit_\\w+)", Manual.page("operations.md").text()));

      eventually()
          .ignoreExceptions()
          .untilAsserted(
              () -> {
                app.get("/api/calm");
                assertThat(prometheus.query("rate(rate_limit_requests_total[1m]) > 0"))
                    .contains("allowed");
                assertThat(prometheus.get("rules")).doesNotContain("\"health\":\"unknown\"");
              });
      assertThat(prometheus.get("alerts")).contains("\"alerts\":[]");

      redis.close();
      Files.move(state, folder.resolve("moved"));
      Files.createFile(state);
      eventually()
          .untilAsserted(
              () -> {
                for (int i = 0; i < 100; i++) {
                  app.get("/api/one");
                  app.get("/api/flood", "Client", UUID.randomUUID().toString());
                }
                assertThat(all("\"alertname\":\"(\\w+)\"", prometheus.get("alerts")))
                    .hasSameElementsAs(all("alert: (\\w+)", ALERTS));
              });
      assertThat(prometheus.get("alerts")).doesNotContain("error expanding", "no value");
      assertEveryPanelHasData(prometheus);
    }
  }

  private static void assertEveryPanelHasData(Prometheus prometheus) throws IOException {
    List<Map<?, ?>> targets =
        list(JsonParserFactory.getJsonParser().parseMap(DASHBOARD), "panels").stream()
            .flatMap(panel -> list(panel, "targets").stream())
            .toList();
    assertThat(targets).isNotEmpty();
    for (Map<?, ?> target : targets) {
      String query =
          ((String) target.get("expr"))
              .replace("$job", "shop")
              .replace("$policy", ".*")
              .replace("$__rate_interval", "5m");
      String answer = prometheus.query(query);
      assertThat(answer).as(query).contains("\"value\":");
      for (String label : all("\\{\\{(\\w+)}}", (String) target.get("legendFormat"))) {
        assertThat(answer).as(query).contains("\"" + label + "\":");
      }
    }
  }
}
