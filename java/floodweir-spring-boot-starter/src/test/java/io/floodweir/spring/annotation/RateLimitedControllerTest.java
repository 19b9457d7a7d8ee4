package io.floodweir.spring.annotation;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.ModelAttribute;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

class RateLimitedControllerTest {
  private static final String RULES = Manual.page("annotation.md").block("yaml", 0);

  record CodeRequest(String phone) {}

  @RestController
  static class Codes {
    @PostMapping("/codes")
    @RateLimited(name = "sms", key = "#request.phone")
    public String sendCode(@RequestBody CodeRequest request) {
      return "Sent to " + request.phone();
    }

    @GetMapping("/rates")
    @RateLimited(name = "bank", maxWait = "200ms", fallback = "lastKnownRate")
    public Mono<String> rate(String currency) {
      return Mono.just("live rate of " + currency);
    }

    private Mono<String> lastKnownRate(String currency, RateLimitedException refusal) {
      return Mono.just("last known rate of " + currency);
    }

    @GetMapping("/stage")
    @RateLimited(name = "sms", cost = "3", key = "'stage'")
    public CompletableFuture<String> stage() {
      return CompletableFuture.completedFuture("stage");
    }

    @GetMapping("/mono")
    @RateLimited(name = "sms", cost = "3", key = "'mono'")
    public Mono<String> mono() {
      return Mono.just("mono");
    }
  }

  @RestController
  @RateLimited(name = "sms", cost = "3")
  static class HandlesItsOwn {
    @ModelAttribute
    public String greeting() {
      return "hello";
    }

    @GetMapping("/own")
    public String own() {
      return "own";
    }

    @ExceptionHandler
    public ResponseEntity<String> refused(RateLimitedException refusal) {
      return ResponseEntity.status(418).build();
    }
  }

  private static Reply sendCode(TestApp app, String phone) {
    return app.post("/codes", "{\"phone\": \"" + phone + "\"}", "Content-Type", "application/json");
  }

  @ParameterizedTest
  @EnumSource(Stack.class)
  void anUnhandledRefusalIsTheUsual429(Stack stack) {
    try (TestApp app =
        TestApp.on(stack)
            .yaml(RULES)
            .properties("floodweir.limiters.bank.limit=1/h", "floodweir.rules.all.limit=99/h")
            .with(Codes.class, HandlesItsOwn.class)
            .start()) {
      for (String phone : List.of("555-0100", "555-0100", "555-0100", "555-0101")) {
        assertThat(sendCode(app, phone).body()).isEqualTo("Sent to " + phone);
      }
      assertThat(app.get("/stage").body() + app.get("/mono").body()).isEqualTo("stagemono");

      for (Reply reply : List.of(sendCode(app, "555-0100"), app.get("/stage"), app.get("/mono"))) {
        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.header("Retry-After")).isIn("1200", "3600");
        assertThat(reply.headers("X-RateLimit-Remaining")).containsExactly("0");
        assertThat(reply.header("Cache-Control")).isEqualTo("no-store");
        assertThat(reply.header("Content-Type")).startsWith("application/problem+json");
        assertThat(reply.body()).contains("sms");
      }

      assertThat(app.get("/rates?currency=EUR").body()).isEqualTo("live rate of EUR");
      assertThat(app.get("/rates?currency=EUR").body()).isEqualTo("last known rate of EUR");
      assertThat(app.get("/own").status()).isEqualTo(200);
      assertThat(app.get("/own").status()).isEqualTo(418);
    }
  }

  @Test
  void aPlainWebFluxHandlerThatWouldWaitForRedisStopsStartUp() {
    TestApp.Builder app =
        TestApp.on(Stack.NETTY)
            .yaml(RULES)
            .properties("floodweir.redis.url=unix:///nonexistent/redis.sock")
            .properties("logging.level.root=off")
            .with(Codes.class);
    assertThatThrownBy(app::start).hasMessageContaining("sendCode: the call would block");
  }
}
