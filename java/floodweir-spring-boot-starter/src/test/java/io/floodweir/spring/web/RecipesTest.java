package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.floodweir.Rules;
import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.reactive.ReactiveIdentityResolver;
import io.floodweir.spring.servlet.ServletIdentityResolver;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** Runs the Java of docs/recipes.md under that page's rules. */
class RecipesTest {
  private static final Manual PAGE = Manual.page("recipes.md");

  record Customer(String keyId, String plan) {}

  interface Customers {
    Optional<Customer> findByApiKey(String key);
  }

  interface Model {
    Flux<String> stream(String prompt);
  }

  static class ApiKeys {
    @Bean
    Customers customers() {
      var byKey =
          Map.of("free-key", new Customer("1", "free"), "pro-key", new Customer("2", "pro"));
      return key -> Optional.ofNullable(byKey.get(key));
    }

    @Bean
    ServletIdentityResolver apiKeys(Customers customers) {
      return (request, identity) ->
          Optional.ofNullable(request.getHeader("X-Api-Key"))
              .flatMap(customers::findByApiKey)
              .ifPresent(customer -> identity.apiKey(customer.keyId()).plan(customer.plan()));
    }
  }

  @RestController
  static class Chat {
    private final Model model = prompt -> Flux.just("The", "river", "rises");

    @Bean
    ReactiveIdentityResolver estimate() {
      return (exchange, identity) -> Mono.fromRunnable(() -> identity.attr("tokens", "2000"));
    }

    @PostMapping(path = "/v1/chat", produces = "text/event-stream")
    Flux<String> chat(@RequestBody String prompt, ServerWebExchange exchange) {
      AtomicLong tokens = new AtomicLong();
      Map<String, Object> attributes = exchange.getAttributes();
      return model.stream(prompt)
          .doOnNext(t -> attributes.put(RateLimitAttributes.ACTUAL_COST, tokens.incrementAndGet()));
    }
  }

  @Test
  void anApiKeyHasTheLimitOfItsPlanAndAMadeUpOneIsAnonymous() {
    try (TestApp app =
        TestApp.on(Stack.TOMCAT)
            .yaml(PAGE.block("yaml", 0))
            .with(Endpoints.class, ApiKeys.class)
            .start()) {
      assertThat(
              Stream.of("free-key", "made-up", "pro-key")
                  .map(key -> app.get("/api/items", "X-Api-Key", key).header("X-RateLimit-Limit")))
          .containsExactly("60", "10", "200");
    }
  }

  @Test
  void aStreamPaysForTheTokensThatItSent() {
    try (TestApp app =
        TestApp.on(Stack.NETTY).yaml(PAGE.block("yaml", 2)).with(Chat.class).start()) {
      assertThat(app.post("/v1/chat", "Will it?").body()).contains("rises");
      Rules rules = app.bean(Rules.class);
      await()
          .until(
              () -> rules.peek("tokens", "ip=127.0.0.1", null).join().limits().get(0).used() == 3);
    }
  }
}
