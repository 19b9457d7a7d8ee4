package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import io.floodweir.spring.annotation.RateLimited;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Instant;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;
import org.yaml.snakeyaml.Yaml;
import reactor.core.publisher.Mono;

/**
 * Runs the request vectors over HTTP. The test is a trusted proxy, and a vector's peer its client.
 */
@SuppressWarnings("unchecked")
class RequestVectorsTest {
  @RegisterExtension static final SharedApps ONE_STEP = apps(true);
  @RegisterExtension static final SharedApps TWO_STEPS = apps(false);

  /** The host of the cases that run as a named limiter. */
  @RestController
  static class Annotated {
    @GetMapping("/annotated")
    @RateLimited(name = "r", key = "#user", plan = "#plan")
    public Mono<Void> call(
        @RequestHeader("Test-User") String user,
        @RequestHeader(name = "Test-Plan", required = false) String plan,
        @RequestHeader(name = "X-Status", required = false) Integer status) {
      return status == null
          ? Mono.empty()
          : Mono.error(new ResponseStatusException(HttpStatus.valueOf(status)));
    }
  }

  private static SharedApps apps(boolean identifyFirst) {
    return new SharedApps(
        app ->
            app.with(
                    Endpoints.class,
                    Identities.class,
                    Annotated.class,
                    ConditionsTest.Orders.class,
                    CorsTest.ByMapping.class)
                .properties(
                    "floodweir.spring.identify-first=" + identifyFirst,
                    "floodweir.limiters.r.limit=unlimited"));
  }

  static Stream<Arguments> vectors() throws IOException {
    List<Map<String, Object>> cases = new ArrayList<>();
    for (String name : List.of("requests", "bypasses", "conditions", "plans", "settings")) {
      cases.addAll(
          new Yaml()
              .load(Files.readString(Manual.ROOT.resolve("tests/vectors/" + name + ".json"))));
    }
    cases.removeIf(QuotaVectorsTest::hasBillingDates);
    return Stream.of(Stack.values())
        .flatMap(stack -> cases.stream().map(c -> Arguments.of(stack, c.get("name"), c)));
  }

  @ParameterizedTest(name = "{0}: {1}")
  @MethodSource("vectors")
  void vectorPassesInOneStep(Stack stack, String name, Map<String, Object> vector) {
    run(ONE_STEP, stack, vector);
  }

  @ParameterizedTest(name = "{0}: {1}")
  @MethodSource("vectors")
  void vectorPassesInTwoSteps(Stack stack, String name, Map<String, Object> vector) {
    if (name.equals("a refusal uses up nothing")) {
      // The global rule refuses the last request before anyone knows whose it is.
      List<Map<String, Object>> requests = (List<Map<String, Object>>) vector.get("requests");
      Map<String, Object> last = new LinkedHashMap<>(requests.get(requests.size() - 1));
      last.put("expect", Map.of("status", 429, "rule", "all"));
      requests.set(requests.size() - 1, last);
    }
    run(TWO_STEPS, stack, vector);
  }

  // No time passes in these cases, so Redis's own clock does no harm.
  @ParameterizedTest
  @EnumSource
  void conditionsHoldOnRedis(Stack stack) throws IOException {
    List<Map<String, Object>> cases =
        new Yaml().load(Files.readString(Manual.ROOT.resolve("tests/vectors/conditions.json")));
    cases.removeIf(
        each ->
            ((List<Map<String, Object>>) each.get("requests"))
                    .stream().map(request -> request.get("time")).distinct().count()
                > 1);
    assertThat(cases).isNotEmpty();
    try (RedisServer redis = RedisServer.start()) {
      for (Map<String, Object> vector : cases) {
        map(vector, "floodweir")
            .put(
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
        run(TWO_STEPS, stack, vector);
      }
      TWO_STEPS.on(stack, "enabled: true");
    }
  }

  static Stream<Arguments> limiterVectors() throws IOException {
    return vectors().filter(each -> ((Map<?, ?>) each.get()[2]).containsKey("also-as-limiter"));
  }

  @ParameterizedTest(name = "{0}: {1}")
  @MethodSource("limiterVectors")
  void vectorPassesThroughTheAnnotation(Stack stack, String name, Map<String, Object> vector) {
    Map<String, Object> block = new LinkedHashMap<>(map(vector, "floodweir"));
    block.put("limiters", block.remove("rules"));
    // This limiter outlives reloads, and a table that a reload shrinks is bounded only roughly.
    assumeFalse(name.contains("max-keys"));
    List<Map<String, Object>> requests = new ArrayList<>();
    for (Map<String, Object> request : (List<Map<String, Object>>) vector.get("requests")) {
      requests.add(new LinkedHashMap<>(request));
      requests.get(requests.size() - 1).put("path", "/annotated");
    }
    run(ONE_STEP, stack, Map.of("floodweir", block, "requests", requests));
  }

  private static void run(SharedApps apps, Stack stack, Map<String, Object> vector) {
    Map<String, Object> block = new LinkedHashMap<>(map(vector, "floodweir"));
    String peerHeader = (String) block.getOrDefault("client-ip-header", "X-Forwarded-For");
    List<String> proxies = new ArrayList<>(List.of("127.0.0.1"));
    proxies.addAll((List<String>) block.getOrDefault("trusted-proxies", List.of()));
    block.put("trusted-proxies", proxies);
    TestApp app = apps.on(stack, new Yaml().dump(block));
    // The clock is shared and never goes back, so each vector runs whole days after its own time.
    long shift =
        ((app.clock().now().getEpochSecond() - TestApp.START.getEpochSecond()) / 86400 + 1) * 86400;

    for (Map<String, Object> request : (List<Map<String, Object>>) vector.get("requests")) {
      long millis = Math.round(((Number) request.get("time")).doubleValue() * 1000);
      app.clock().set(Instant.ofEpochMilli(millis).plusSeconds(shift));
      long sent = System.nanoTime();
      Reply reply =
          app.send(
              (String) request.get("method"),
              (String) request.get("path"),
              "",
              headers(request, peerHeader));
      double seconds = (System.nanoTime() - sent) / 1e9;
      app.awaitIdle();

      Map<String, Object> expected = map(request, "expect");
      Object status = expected.get("status");
      assertThat(reply.status())
          .as("%s", request)
          .isEqualTo(status.equals(200) ? request.getOrDefault("status", 200) : status);
      assertThat(seconds)
          .isGreaterThanOrEqualTo(((Number) expected.getOrDefault("waited", 0)).doubleValue());
      if (expected.containsKey("rule")) {
        assertThat(reply.body()).as("%s", request).contains("\"" + expected.get("rule") + "\"");
      }
      map(expected, "headers")
          .forEach(
              (header, value) ->
                  assertThat(reply.header(header))
                      .as("%s of %s", header, request)
                      .isEqualTo(
                          header.equals("X-RateLimit-Reset") && value != null
                              ? Long.toString(Long.parseLong((String) value) + shift)
                              : value));
    }
  }

  static String[] headers(Map<String, Object> request, String peerHeader) {
    List<String> headers = new ArrayList<>();
    map(request, "headers").forEach((name, value) -> headers.addAll(List.of(name, (String) value)));
    map(request, "attrs")
        .forEach((name, value) -> headers.addAll(List.of("Test-" + name, (String) value)));
    if (request.get("roles") instanceof List<?> roles) {
      headers.addAll(List.of("Test-Roles", String.join(",", (List<String>) roles)));
    }
    String peer = (String) request.get("peer");
    String hop =
        switch (peerHeader) {
          case "Forwarded" -> "for=" + peer;
          case "CloudFront-Viewer-Address" -> peer + ":443";
          default -> peer;
        };
    headers.addAll(List.of(peerHeader, hop));
    Map.of(
            "user",
            "Test-User",
            "api-key",
            "Test-Api-Key",
            "tenant",
            "Test-Tenant",
            "plan",
            "Test-Plan",
            "status",
            "X-Status")
        .forEach(
            (field, name) -> {
              if (request.containsKey(field)) {
                headers.addAll(List.of(name, request.get(field).toString()));
              }
            });
    return headers.toArray(String[]::new);
  }

  private static Map<String, Object> map(Map<String, Object> parent, String name) {
    return (Map<String, Object>) parent.getOrDefault(name, Map.of());
  }
}
