package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RequestVectorsTest {
  @TestFactory
  Stream<DynamicTest> everyCaseHoldsInOneStepAndInTwo() throws IOException {
    Stream<DynamicTest> tests = Stream.empty();
    for (String name :
        List.of("requests", "bypasses", "conditions", "plans", "settings", "quotas", "permits")) {
      tests = Stream.concat(tests, cases(name + ".json"));
    }
    return tests;
  }

  @TestFactory
  Stream<DynamicTest> everySettingHoldsInANamedLimiter() throws IOException {
    return read("settings.json")
        .valueStream()
        .filter(each -> each.has("also-as-limiter"))
        .map(
            each -> {
              ObjectNode block = (ObjectNode) each.get("floodweir");
              block.set("limiters", block.remove("rules"));
              return dynamicTest(each.get("name").asText(), () -> run(each, false));
            });
  }

  @ParameterizedTest
  @ValueSource(strings = {"conditions.json", "quotas.json", "permits.json"})
  void casesHoldOnRedis(String file, @TempDir Path folder) throws Exception {
    try (RedisServer redis = new RedisServer(folder)) {
      int number = 0;
      for (JsonNode each : read(file)) {
        for (boolean twoSteps : List.of(false, true)) {
          ((ObjectNode) each.get("floodweir"))
              .putObject("redis")
              .put("url", redis.url())
              .put("application", "case-" + number++)
              .put("timeout", "10s")
              .put("startup-wait", "30s")
              .put("on-failure", "closed");
          run(each, twoSteps);
        }
      }
      assertThat(number).isPositive();
    }
  }

  private static JsonNode read(String file) throws IOException {
    return new ObjectMapper().readTree(Support.ROOT.resolve("tests/vectors/" + file).toFile());
  }

  private static Stream<DynamicTest> cases(String file) throws IOException {
    JsonNode cases = read(file);
    assertThat(cases).isNotEmpty();
    return cases
        .valueStream()
        .flatMap(
            each ->
                Stream.of(
                    dynamicTest(each.get("name").asText(), () -> run(each, false)),
                    dynamicTest(
                        each.get("name").asText() + ", in two steps", () -> run(each, true))));
  }

  private static void run(JsonNode vector, boolean twoSteps) throws InterruptedException {
    ManualClock clock = new ManualClock(time(vector.get("requests").get(0)));
    RulesConfig config = RulesConfig.ofYaml("floodweir: " + vector.get("floodweir"));
    try (Rules rules = Rules.builder(config).clock(clock).redisUsesClock(true).build()) {
      Map<Ticket, Instant> inFlight = new HashMap<>();
      for (JsonNode line : vector.get("requests")) {
        clock.set(time(line));
        inFlight.forEach(
            (open, end) -> {
              if (!end.isAfter(time(line))) {
                open.close();
              }
            });
        Request request = request(line);
        Call call = new Call(line.path("user").textValue()).plan(line.path("plan").textValue());
        Ticket ticket =
            rules.hasLimiter("r")
                ? rules.acquire("r", call)
                : twoSteps ? rules.begin(request) : rules.check(request, identity(line));
        Verdict first = ticket.await();
        Verdict verdict = ticket.identify(request, identity(line)).await();
        if (line.has("duration")) {
          inFlight.put(ticket, time(line).plusSeconds(line.get("duration").asLong()));
        } else {
          ticket.end(line.path("status").asInt(200));
        }

        JsonNode expected = line.get("expect");
        assertThat(verdict.status()).as("%s", line).isEqualTo(expected.get("status").asInt());
        if (twoSteps && !first.isAllowed()) {
          continue; // The rules of the second step, which may have a longer wait, were not asked.
        }
        if (expected.has("waited")) {
          assertThat(verdict.waited().toNanos() / 1e9).isEqualTo(expected.get("waited").asDouble());
        }
        if (expected.has("rule")) {
          assertThat(verdict.rule()).contains(expected.get("rule").asText());
        }
        Map<String, String> headers = new HashMap<>();
        verdict.headers(headers::put);
        expected
            .path("headers")
            .forEachEntry(
                (name, value) ->
                    assertThat(headers.get(name))
                        .as("%s of %s", name, line)
                        .isEqualTo(value.textValue()));
      }
    }
  }

  private static Instant time(JsonNode line) {
    return Instant.EPOCH.plusNanos(line.get("time").decimalValue().movePointRight(9).longValue());
  }

  private static Request request(JsonNode line) {
    Request request = new Request(line.path("method").asText("GET"), line.path("path").asText("/"));
    line.path("headers")
        .forEachEntry(
            (name, values) ->
                (values.isArray() ? values : List.of(values))
                    .forEach(value -> request.header(name, value.asText())));
    return request.peer(line.path("peer").textValue()).route(line.path("route").textValue());
  }

  private static Identity identity(JsonNode line) {
    Identity identity = new Identity();
    line.path("attrs").forEachEntry((name, value) -> identity.attr(name, value.asText()));
    line.path("roles").forEach(role -> identity.role(role.asText()));
    return identity
        .user(line.path("user").textValue())
        .apiKey(line.path("api-key").textValue())
        .tenant(line.path("tenant").textValue())
        .plan(line.path("plan").textValue());
  }
}
