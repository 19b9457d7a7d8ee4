package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.reactive.ReactiveRefusalHandler;
import io.floodweir.spring.servlet.ServletRefusalHandler;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.net.URI;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.context.annotation.Bean;
import org.springframework.http.HttpStatus;

class RefusalHandlerTest {
  static class Challenge {
    @Bean
    ServletRefusalHandler challengeOnBan() {
      return (request, response, verdict) -> {
        if (verdict.isBanned()) {
          response.sendRedirect("/challenge");
        } else {
          ServletRefusalHandler.PROBLEM_DETAILS.handle(request, response, verdict);
        }
      };
    }

    @Bean
    ReactiveRefusalHandler reactiveChallengeOnBan() {
      return (exchange, verdict) -> {
        if (!verdict.isBanned()) {
          return ReactiveRefusalHandler.PROBLEM_DETAILS.handle(exchange, verdict);
        }
        exchange.getResponse().setStatusCode(HttpStatus.FOUND);
        exchange.getResponse().getHeaders().setLocation(URI.create("/challenge"));
        return exchange.getResponse().setComplete();
      };
    }
  }

  @ParameterizedTest
  @EnumSource
  void aBeanAnswersABanWithAChallenge(Stack stack) {
    try (TestApp app =
        TestApp.on(stack)
            .yaml("floodweir.rules.r: {key: ip, limit: 1/m, ban: {after: 1/m, for: 1h}}")
            .with(Endpoints.class, Challenge.class)
            .start()) {
      assertThat(app.get("/").status()).isEqualTo(200);
      assertThat(app.get("/").status()).isEqualTo(429);
      Reply banned = app.get("/");
      assertThat(banned.status()).isEqualTo(302);
      assertThat(banned.header("Location")).endsWith("/challenge");
      assertThat(banned.header("Retry-After")).isEqualTo("3600");
    }
  }
}
