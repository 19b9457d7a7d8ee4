package io.floodweir.spring.ops;

import static io.floodweir.spring.ops.Shop.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.floodweir.Event;
import io.floodweir.KeyState;
import io.floodweir.ManualClock;
import io.floodweir.Rules;
import io.floodweir.RulesConfig;
import io.floodweir.spring.RulesReloader;
import io.floodweir.spring.annotation.RateLimited;
import io.floodweir.spring.reactive.ReactiveIdentityResolver;
import io.floodweir.spring.reactive.ReactiveUsage;
import io.floodweir.spring.servlet.ServletIdentityResolver;
import io.floodweir.spring.servlet.ServletUsage;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.context.event.EventListener;
import org.springframework.http.ResponseEntity;
import org.springframework.util.FileSystemUtils;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

@ExtendWith(OutputCaptureExtension.class)
class QuotasTest {
  private static final String RULES =
      """
      floodweir:
        rules:
          api: {match: /api/**, key: tenant, limit: 4/month, plans: {pro: 40/month}, anchor: 'attr:date', warn-at: 50%}
        limiters:
          reports: {limit: 1/month}
      """;
  private static final String[] ACME = {"Tenant", "acme"};
  private static final String[] JSON = {"Content-Type", "application/json"};
  private static final String ENDPOINT = "/actuator/floodweir/api";

  @TempDir Path folder;

  @RestController
  static class Customers {
    final List<Event.QuotaWarning> warnings = new CopyOnWriteArrayList<>();

    @EventListener
    void warn(Event.QuotaWarning warning) {
      warnings.add(warning);
    }

    @Bean
    ServletIdentityResolver servletTenants() {
      return (request, identity) ->
          identity.tenant(request.getHeader("Tenant")).attr("date", "2026-06-20");
    }

    @Bean
    ReactiveIdentityResolver reactiveTenants() {
      return (exchange, identity) ->
          Mono.fromRunnable(
              () ->
                  identity
                      .tenant(exchange.getRequest().getHeaders().getFirst("Tenant"))
                      .attr("date", "2026-06-20"));
    }
  }

  @RestController
  static class Reports {
    @GetMapping("/report")
    @RateLimited(
        name = "reports",
        key = "#day",
        anchor = "T(java.time.LocalDate).of(2026, 6, #day)")
    public Mono<String> report(@RequestParam int day) {
      return Mono.just("ok");
    }
  }

  @RestController
  record Mvc(ServletUsage usage) {
    @GetMapping("/usage")
    ResponseEntity<KeyState> usage(HttpServletRequest request) {
      return ResponseEntity.of(usage.of("api", request));
    }
  }

  @RestController
  record Flux(ReactiveUsage usage) {
    @GetMapping("/usage")
    Mono<ResponseEntity<KeyState>> usage(ServerWebExchange exchange) {
      return usage.of("api", exchange).singleOptional().map(ResponseEntity::of);
    }
  }

  private TestApp.Builder shop(Stack stack) {
    return Shop.on(stack, RULES)
        .with(Customers.class, Reports.class, stack == Stack.TOMCAT ? Mvc.class : Flux.class)
        .properties(
            "floodweir.state-file=" + folder.resolve("state"), "floodweir.state-interval=1d");
  }

  @ParameterizedTest
  @EnumSource
  void aQuotaIsWarnedOfToppedUpAndKeptOverARestart(Stack stack) {
    String grant = "{\"key\": \"tenant=acme\", \"amount\": 10, \"anchor\": \"2026-06-20\"}";
    try (TestApp app = shop(stack).properties("floodweir.spring.ops.allow-reset=true").start()) {
      for (int status : List.of(200, 200, 200, 200, 429)) {
        assertThat(app.get("/api/1", ACME).status()).isEqualTo(status);
      }
      List<Event.QuotaWarning> warnings = app.bean(Customers.class).warnings;
      eventually().until(() -> !warnings.isEmpty());
      assertThat(warnings)
          .singleElement()
          .extracting("identity", "percent")
          .containsExactly("tenant=acme", 50);

      assertThat(app.post(ENDPOINT, grant, JSON).body()).isEqualTo("{\"confirmed\":true}");
      assertThat(folder.resolve("state")).exists();
      for (String bad :
          List.of(
              "{}",
              grant.replace("10", "-1"),
              grant.replace("10", "1.5"),
              grant.replace("2026-06-20", "June"))) {
        assertThat(app.post(ENDPOINT, bad, JSON).status()).as(bad).isEqualTo(400);
      }
      app.bean(RulesReloader.class).reload("floodweir.rules.added.limit: 100/s");
      assertThat(app.get("/api/1", ACME).status()).isEqualTo(200);

      assertThat(app.get("/report?day=5").status()).isEqualTo(200);
      assertThat(app.get("/report?day=5").header("Retry-After")).isEqualTo("" + 3 * 86_400);
    }
    try (TestApp app = shop(stack).start()) {
      String[] figures = {
        "\"used\":5", "\"granted\":10", "\"remaining\":9", "\"resetsAt\":\"2027-01-20T00:00:00Z\""
      };
      assertThat(app.post(ENDPOINT, grant, JSON).status()).isIn(404, 405);
      assertThat(app.get(ENDPOINT + "?key=acme&anchor=2026-06-20").body()).contains(figures);
      assertThat(app.get("/usage", ACME).body()).contains(figures);
      assertThat(app.get("/usage").status()).isEqualTo(404);

      app.bean(Rules.class).pause("api", "acme", Duration.ofHours(1)).join();
      assertThat(app.get(ENDPOINT + "?key=acme").body()).contains("\"pausedFor\":\"PT1H\"");
      eventually()
          .untilAsserted(
              () -> {
                for (int i = 0; i < 20; i++) {
                  app.get("/report?day=5");
                }
                assertThat(app.get("/actuator/floodweir").body())
                    .contains("\"lastRefused\":\"2027-01-02T00:00:00Z\"");
              });
    }
  }

  /** A request that is charged only once the server has begun to stop. */
  @RestController
  static class Slow {
    final CountDownLatch entered = new CountDownLatch(1);
    final CountDownLatch stopping = new CountDownLatch(1);
    // Not in the response, whose last bytes race with the end of a graceful stop.
    volatile boolean allowed;
    private final Rules rules;

    Slow(Rules rules) {
      this.rules = rules;
    }

    @EventListener(org.springframework.context.event.ContextClosedEvent.class)
    void closing() {
      stopping.countDown();
    }

    @GetMapping("/slow")
    void slow() throws InterruptedException {
      entered.countDown();
      stopping.await();
      Thread.sleep(300);
      allowed = rules.acquire("reports", "late").await().isAllowed();
    }
  }

  @Test
  void theLastSaveAndWarningComeAfterTheLastRequest() throws InterruptedException {
    List<Event.QuotaWarning> warnings;
    Slow slow;
    try (TestApp app =
        shop(Stack.TOMCAT)
            .with(Slow.class)
            .properties("server.shutdown=graceful", "floodweir.limiters.reports.warn-at=100%")
            .start()) {
      warnings = app.bean(Customers.class).warnings;
      slow = app.bean(Slow.class);
      app.sendAsync("GET", "/slow", "");
      slow.entered.await();
    }
    assertThat(slow.allowed).isTrue();
    assertThat(warnings).hasSize(1);
    String yaml = RULES + "  state-file: '%s'".formatted(folder.resolve("state"));
    try (Rules next =
        Rules.builder(RulesConfig.ofYaml(yaml)).clock(new ManualClock(TestApp.START)).build()) {
      assertThat(next.acquire("reports", "late").await().isAllowed()).isFalse();
    }
  }

  @Test
  void aFileThatIsDamagedInUseOrUnwritableIsReported(CapturedOutput output) throws IOException {
    Files.writeString(folder.resolve("state"), "damaged");
    try (TestApp app = shop(Stack.NETTY).start()) {
      eventually()
          .until(
              () ->
                  output
                      .getAll()
                      .matches("(?s).*ERROR[^\n]*event=state-file-error[^\n]*state.damaged-1.*"));
      assertThatThrownBy(() -> shop(Stack.TOMCAT).start());
      assertThat(output).contains("The state file of the rate limits cannot be used", "is in use");
      assertThat(app.get("/api/1", ACME).status()).isEqualTo(200);
      FileSystemUtils.deleteRecursively(folder);
    }
    assertThat(output.getAll()).containsPattern("ERROR.*event=state-file-error.*cannot write");
    int before = output.getAll().length();
    assertThatThrownBy(() -> shop(Stack.NETTY).start());
    assertThat(output.getAll().substring(before)).contains("cannot be used", "cannot write");
  }
}
