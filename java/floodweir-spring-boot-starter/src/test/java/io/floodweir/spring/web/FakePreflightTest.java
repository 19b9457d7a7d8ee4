package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.context.annotation.Bean;
import org.springframework.http.HttpStatus;
import org.springframework.web.server.WebFilter;

/** Requests that pose as CORS preflights, with credentials that only the application knows. */
class FakePreflightTest {
  private static final String BY_ADDRESS = "rules.r: {key: ip, limit: 3/h}";
  private static final AtomicInteger CHECKED = new AtomicInteger();

  @RegisterExtension
  static final SharedApps ONE_STEP =
      new SharedApps(app -> app.with(Endpoints.class, CorsTest.ByMapping.class, Secrets.class));

  @RegisterExtension
  static final SharedApps TWO_STEPS =
      new SharedApps(
          app ->
              app.with(Endpoints.class, CorsTest.ByMapping.class, Secrets.class, Identities.class));

  static class Secrets {
    private static boolean isWrong(String secret) {
      if (secret == null) {
        return false;
      }
      CHECKED.incrementAndGet();
      return !secret.equals("right");
    }

    @Bean
    Filter checkSecret() {
      return (request, response, chain) -> {
        if (isWrong(((HttpServletRequest) request).getHeader("Secret"))) {
          ((HttpServletResponse) response).setStatus(401);
        } else {
          chain.doFilter(request, response);
        }
      };
    }

    @Bean
    WebFilter checkSecretReactively() {
      return (exchange, chain) -> {
        if (isWrong(exchange.getRequest().getHeaders().getFirst("Secret"))) {
          exchange.getResponse().setStatusCode(HttpStatus.UNAUTHORIZED);
          return exchange.getResponse().setComplete();
        }
        return chain.filter(exchange);
      };
    }
  }

  private static List<Integer> preflights(TestApp app, int count, String header, String value) {
    String[] headers = {
      "Origin", CorsTest.ORIGIN, "Access-Control-Request-Method", "GET", header, value
    };
    return Stream.generate(() -> app.send("OPTIONS", "/api", "", headers).status())
        .peek(status -> app.awaitIdle())
        .limit(count)
        .toList();
  }

  @ParameterizedTest
  @CsvSource({"TOMCAT, false", "TOMCAT, true", "NETTY, false", "NETTY, true"})
  void guessesAreHeldToTheRuleAndABrowsersPreflightsAreFree(Stack stack, boolean twoSteps) {
    TestApp app = (twoSteps ? TWO_STEPS : ONE_STEP).on(stack, BY_ADDRESS);
    CHECKED.set(0);
    assertThat(Stream.generate(() -> app.get("/api").status()).limit(4))
        .containsExactly(200, 200, 200, 429);
    assertThat(preflights(app, 5, "Accept", "*/*")).containsOnly(200);
    assertThat(preflights(app, 5, "Secret", "guess")).containsExactly(401, 401, 401, 429, 429);
    assertThat(preflights(app, 1, "Secret", "right")).containsExactly(429);
    assertThat(CHECKED).hasValue(3);
  }

  @ParameterizedTest
  @EnumSource
  void aVerifiedCallerMeetsARuleThatNeedsNoIdentity(Stack stack) {
    TestApp app = TWO_STEPS.on(stack, BY_ADDRESS);
    assertThat(preflights(app, 4, "Test-User", "ann")).containsExactly(200, 200, 200, 429);
  }
}
