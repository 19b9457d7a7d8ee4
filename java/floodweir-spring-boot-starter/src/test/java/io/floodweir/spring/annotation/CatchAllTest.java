package io.floodweir.spring.annotation;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.ModelAttribute;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.bind.annotation.RestControllerAdvice;
import org.springframework.web.method.HandlerMethod;
import reactor.core.publisher.Mono;

/** Controllers with no limit of their own, and which no proxy could stand in front of. */
class CatchAllTest {
  private static final List<String> CALLS = new CopyOnWriteArrayList<>();

  static class Service {
    @RateLimited(name = "once", key = "#key")
    public String call(String key) {
      return "ok";
    }
  }

  @RestController
  record CatchesAll(Service service) {
    @ModelAttribute
    private void prepare(@RequestParam(defaultValue = "false") boolean limited) {
      CALLS.add("model");
      if (limited) {
        service.call("model");
      }
    }

    @GetMapping("/plain")
    private String plain() {
      return service.call("plain");
    }

    @GetMapping("/joined")
    String joined() {
      return CompletableFuture.supplyAsync(() -> service.call("joined")).join();
    }

    @GetMapping("/free")
    String free() {
      return "ok";
    }

    @GetMapping("/translated")
    String translated() {
      CALLS.add("handler");
      try {
        return service.call("translated");
      } catch (RateLimitedException refusal) {
        throw new UnsupportedOperationException("busy");
      }
    }

    @GetMapping("/late")
    Mono<String> late() {
      return Mono.error(new UnsupportedOperationException("late"));
    }

    @ExceptionHandler
    private String named(UnsupportedOperationException error, HandlerMethod handler) {
      return "%s in %s.%s"
          .formatted(
              error.getMessage(),
              handler.getBeanType().getSimpleName(),
              handler.getMethod().getName());
    }

    @ExceptionHandler
    private ResponseEntity<String> any(Exception error) {
      CALLS.add("catch-all");
      return ResponseEntity.status(500).body("caught by the controller");
    }
  }

  @RestController
  record Advised(Service service) {
    @GetMapping("/advised")
    String advised() {
      return service.call("advised");
    }

    @GetMapping("/broken")
    String broken() {
      throw new IllegalStateException();
    }
  }

  @RestControllerAdvice
  @Order(Ordered.HIGHEST_PRECEDENCE)
  static final class First {
    @ModelAttribute
    void prepare() {
      CALLS.add("advice");
    }

    @ExceptionHandler
    ResponseEntity<String> any(Exception error) {
      CALLS.add("catch-all");
      return ResponseEntity.status(500).body("caught by advice");
    }
  }

  @ParameterizedTest
  @EnumSource
  void anotherBeansRefusalGetsPastACatchAllAndOtherErrorsReachTheirHandlers(Stack stack) {
    try (TestApp app =
        TestApp.on(stack)
            .yaml("floodweir.limiters.once.limit: 1/h")
            .with(Service.class, CatchesAll.class, Advised.class, First.class)
            .start()) {
      CALLS.clear();
      for (String path : List.of("/plain", "/joined", "/free?limited=true", "/advised")) {
        assertThat(app.get(path).body()).as(path).isEqualTo("ok");
        Reply refused = app.get(path);
        assertThat(refused.status()).as(path).isEqualTo(429);
        assertThat(refused.header("Retry-After")).as(path).isEqualTo("3600");
      }
      assertThat(CALLS).doesNotContain("catch-all");

      app.get("/translated");
      CALLS.clear();
      assertThat(app.get("/translated").body()).isEqualTo("busy in CatchesAll.translated");
      assertThat(CALLS).as("nothing runs twice").containsExactly("advice", "model", "handler");
      assertThat(app.get("/late").body()).isEqualTo("late in CatchesAll.late");
      assertThat(app.get("/free?limited=maybe").body()).isEqualTo("caught by the controller");
      assertThat(app.get("/broken").body()).isEqualTo("caught by advice");
    }
  }
}
