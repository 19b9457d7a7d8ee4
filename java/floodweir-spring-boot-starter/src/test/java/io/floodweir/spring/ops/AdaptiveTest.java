package io.floodweir.spring.ops;

import static io.floodweir.spring.ops.Shop.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.Rules;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.netty.http.HttpResources;
import reactor.netty.resources.LoopResources;

class AdaptiveTest {
  private static final String RULES =
      """
      floodweir.rules:
        by-cpu: {key: global, limit: 1000/s, adaptive: {cpu: 0.01}}
        by-queue: {key: global, limit: 1000/s, adaptive: {queue: 2}}
        by-flight: {key: global, limit: 1000/s, adaptive: {in-flight: 2}}
        calm: {key: global, limit: 1000/s, adaptive: {in-flight: 500, queue: 500}}
      server.tomcat.threads: {max: 4, min-spare: 1}
      """;

  @RestController
  static class Stuck {
    final CompletableFuture<String> release = new CompletableFuture<>();

    @GetMapping("/stuck")
    String stuck() {
      return release.join();
    }
  }

  private static double scale(TestApp app, String rule) {
    return app.bean(Rules.class).metrics().stream()
        .filter(s -> s.name().equals("rate_limit_scale") && s.labels().containsValue(rule))
        .findFirst()
        .orElseThrow()
        .value();
  }

  @Test
  void aStuckTomcatShrinksEachRuleByItsOwnSignalAndThenRecovers() {
    try (TestApp app =
        TestApp.on(Stack.TOMCAT).yaml(RULES).with(Stuck.class).systemClock().start()) {
      List<CompletableFuture<Reply>> requests =
          Stream.generate(() -> app.sendAsync("GET", "/stuck", "")).limit(12).toList();
      try {
        // Polling with no pause is the load on the CPU.
        eventually()
            .pollInterval(Duration.ofMillis(1))
            .until(
                () ->
                    Stream.of("by-cpu", "by-queue", "by-flight").allMatch(r -> scale(app, r) < 1));
        assertThat(scale(app, "calm")).isEqualTo(1);
      } finally {
        app.bean(Stuck.class).release.complete("done");
      }
      requests.forEach(CompletableFuture::join);
      double[] lowest = {1};
      eventually()
          .until(
              () -> {
                double now = scale(app, "by-flight");
                lowest[0] = Math.min(lowest[0], now);
                return now > lowest[0];
              });
    }
  }

  @Test
  void tasksThatWaitForNettysEventLoopAreItsQueue() {
    try (TestApp app = TestApp.on(Stack.NETTY).yaml(RULES).systemClock().start()) {
      var loop = HttpResources.get().onServer(LoopResources.DEFAULT_NATIVE).next();
      CompletableFuture<Void> release = new CompletableFuture<>();
      try {
        for (int i = 0; i < 20; i++) {
          loop.execute(release::join);
        }
        eventually().until(() -> scale(app, "by-queue") < 1);
        assertThat(scale(app, "calm")).isEqualTo(1);
      } finally {
        release.complete(null);
      }
    }
  }
}
