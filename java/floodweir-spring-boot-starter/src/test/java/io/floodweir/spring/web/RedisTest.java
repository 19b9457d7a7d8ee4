package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.floodweir.Rules;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

class RedisTest {
  private static final String RULES =
      """
      floodweir:
        redis: {timeout: 10s}
        rules:
          each: {match: /api, key: user, limit: 4/h}
          strict: {match: /pay, key: ip, limit: 100/h, on-failure: closed}
      """;

  private static TestApp node(Stack stack, String... properties) {
    TestApp app =
        TestApp.on(stack)
            .systemClock()
            .yaml(RULES)
            .properties("spring.application.name=shop")
            .properties(properties)
            .with(Endpoints.class, Identities.class)
            .start();
    await()
        .atMost(Duration.ofMinutes(1))
        .until(() -> app.bean(Rules.class).redis().orElseThrow().up());
    return app;
  }

  @Test
  void twoServicesShareOneLimitAndOutliveRedis() {
    try (RedisServer redis = RedisServer.start("--requirepass", "p@ss/word");
        TestApp tomcat =
            node(
                Stack.TOMCAT,
                "floodweir.redis.url=" + redis.url() + "/3",
                "floodweir.redis.password=p@ss/word");
        TestApp netty =
            node(
                Stack.NETTY,
                "floodweir.spring.use-data-redis=true",
                "spring.data.redis.host=127.0.0.1",
                "spring.data.redis.port=" + redis.port(),
                "spring.data.redis.database=3",
                "spring.data.redis.password=p@ss/word")) {
      List<Integer> statuses =
          List.of(tomcat, netty, tomcat, netty, tomcat, netty).stream()
              .map(node -> node.get("/api", "Test-User", "ann").status())
              .toList();
      assertThat(statuses).containsExactly(200, 200, 200, 200, 429, 429);

      redis.close();
      for (TestApp node : List.of(tomcat, netty)) {
        assertThat(node.get("/api", "Test-User", "ann").status()).isEqualTo(429);
        assertThat(node.get("/api", "Test-User", "bob").status()).isEqualTo(200);
        Reply closed = node.get("/pay");
        assertThat(closed.status()).isEqualTo(503);
        assertThat(closed.header("Retry-After")).isNotNull();
      }
    }
  }
}
