package io.floodweir.spring;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.floodweir.Rules;
import io.floodweir.RulesConfig;
import io.floodweir.spring.support.RedisServer;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.core.SpringProperties;

class RulesLifecycleTest {
  private static long otherClients(RedisServer redis) throws IOException {
    try (Socket socket = new Socket("127.0.0.1", redis.port())) {
      socket.getOutputStream().write("CLIENT LIST\r\nQUIT\r\n".getBytes(UTF_8));
      String list = new String(socket.getInputStream().readAllBytes(), UTF_8);
      return list.lines().filter(line -> line.startsWith("id=")).count() - 1;
    }
  }

  private static List<Boolean> twice(Rules rules, String limiter) {
    return Stream.generate(() -> rules.acquire(limiter, "ann").future().join().isAllowed())
        .limit(2)
        .toList();
  }

  @Test
  void aCheckpointOnRefreshFindsNoConnection() throws IOException {
    String yaml =
        "floodweir: {redis: {url: '%s', application: shop, timeout: 10s, startup-wait: 30s}}";
    try (RedisServer redis = RedisServer.start();
        Rules rules = Rules.of(RulesConfig.ofYaml(yaml.formatted(redis.url())))) {
      RulesLifecycle lifecycle = new RulesLifecycle(rules);
      lifecycle.afterSingletonsInstantiated();
      assertThat(otherClients(redis)).isPositive();
      SpringProperties.setProperty("spring.context.checkpoint", "onRefresh");
      try {
        lifecycle.afterSingletonsInstantiated();
      } finally {
        SpringProperties.setProperty("spring.context.checkpoint", null);
      }
      await().atMost(Duration.ofSeconds(30)).until(() -> otherClients(redis) == 0);
      lifecycle.start();
      assertThat(rules.redis().orElseThrow().up()).isTrue();
    }
  }

  @Test
  void aStoppedContextHasNoConnectionAndAStartedOneGoesOnCounting() {
    try (RedisServer redis = RedisServer.start()) {
      new ApplicationContextRunner()
          .withConfiguration(AutoConfigurations.of(FloodweirAutoConfiguration.class))
          .withPropertyValues(
              "floodweir.redis.url=" + redis.url(),
              "floodweir.redis.application=shop",
              "floodweir.redis.timeout=10s",
              "floodweir.redis.startup-wait=30s",
              "floodweir.limiters.shared.limit=3/h",
              "floodweir.limiters.local.limit=3/h",
              "floodweir.limiters.local.scope=local")
          .run(
              context -> {
                Rules rules = context.getBean(Rules.class);
                assertThat(List.of(twice(rules, "shared"), twice(rules, "local")))
                    .containsOnly(List.of(true, true));
                assertThat(otherClients(redis)).isPositive();

                context.stop();
                await().atMost(Duration.ofSeconds(30)).until(() -> otherClients(redis) == 0);

                context.start();
                assertThat(rules.redis().orElseThrow().up()).isTrue();
                assertThat(List.of(twice(rules, "shared"), twice(rules, "local")))
                    .containsOnly(List.of(true, false));
              });
    }
  }
}
