package io.floodweir.spring.annotation;

import io.floodweir.Verdict;
import io.floodweir.spring.reactive.ReactiveRefusals;
import io.floodweir.spring.servlet.ServletRefusals;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication.Type;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.annotation.Order;
import org.springframework.web.server.WebExceptionHandler;
import org.springframework.web.servlet.HandlerExceptionResolver;
import org.springframework.web.servlet.ModelAndView;
import reactor.core.publisher.Mono;

/** Turns a {@link RateLimitedException} that the application left unhandled into the usual 429. */
final class RefusalResponses {
  private RefusalResponses() {}

  /** Sees through what {@code join()} and {@code get()} wrap around it. Null for other errors. */
  private static Verdict refusalIn(Throwable error) {
    if (error instanceof CompletionException || error instanceof ExecutionException) {
      return refusalIn(error.getCause());
    }
    return error instanceof RateLimitedException refusal ? refusal.verdict() : null;
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnWebApplication(type = Type.SERVLET)
  @ConditionalOnClass(HandlerExceptionResolver.class)
  static class Servlet {
    // Unordered, and so after the application's @ExceptionHandler methods.
    @Bean
    HandlerExceptionResolver floodweirExceptionResolver(ServletRefusals refusals) {
      return (request, response, handler, error) -> {
        Verdict verdict = refusalIn(error);
        if (verdict == null || response.isCommitted()) {
          return null;
        }
        try {
          refusals.refuse(request, response, verdict);
        } catch (IOException e) {
          throw new UncheckedIOException(e);
        }
        return new ModelAndView();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnWebApplication(type = Type.REACTIVE)
  static class Reactive {
    // Before Boot's error page, at -1.
    @Bean
    @Order(-2)
    WebExceptionHandler floodweirExceptionHandler(ReactiveRefusals refusals) {
      return (exchange, error) -> {
        Verdict verdict = refusalIn(error);
        return verdict == null || exchange.getResponse().isCommitted()
            ? Mono.error(error)
            : refusals.refuse(exchange, verdict);
      };
    }
  }
}
