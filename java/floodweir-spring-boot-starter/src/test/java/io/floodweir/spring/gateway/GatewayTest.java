package io.floodweir.spring.gateway;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.sun.net.httpserver.HttpServer;
import io.floodweir.KeyState;
import io.floodweir.Rules;
import io.floodweir.spring.ConditionalOnFloodweir;
import io.floodweir.spring.RulesReloader;
import io.floodweir.spring.support.Feature;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.Permits;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.springframework.cloud.gateway.event.FilterArgsEvent;
import org.springframework.cloud.gateway.event.RefreshRoutesEvent;
import org.springframework.cloud.gateway.filter.ratelimit.KeyResolver;
import org.springframework.cloud.gateway.filter.ratelimit.RateLimiter;
import org.springframework.cloud.gateway.route.RouteLocator;
import org.springframework.cloud.gateway.route.builder.RouteLocatorBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.core.env.Environment;
import reactor.core.publisher.Mono;

/** Through a real gateway on Netty, to a real server behind it. */
class GatewayTest {
  private static final String LOCAL = "floodweir.limiters.gateway.scope=local";
  private static final String ROUTES =
      """
      spring.cloud.gateway.server.webflux.routes:
        - id: a
          uri: ${backend}
          predicates: [Path=/kebab]
          filters:
            - name: RequestRateLimiter
              args:
                key-resolver: "#{@clientKey}"
                redis-rate-limiter.replenish-rate: 1
                redis-rate-limiter.burst-capacity: 6000
                redis-rate-limiter.requested-tokens: 600
        - id: a:b
          uri: ${backend}
          predicates: [Path=/camel]
          filters:
            - name: RequestRateLimiter
              args:
                redis-rate-limiter: {replenishRate: 1, burstCapacity: "#{6 * 1000}", requestedTokens: 600}
        - id: shut
          uri: ${backend}
          predicates: [Path=/shut]
          filters:
            - name: RequestRateLimiter
              args:
                status-code: FORBIDDEN
                redis-rate-limiter: {replenish-rate: 1, burst-capacity: 0}
      """;

  private static final AtomicInteger REACHED = new AtomicInteger();
  private static HttpServer backend;

  static class Everyone {
    @Bean
    KeyResolver everyone() {
      return exchange -> Mono.just("everyone");
    }
  }

  static class Beans {
    @Bean
    @Primary
    KeyResolver clientKey() {
      return exchange -> Mono.justOrEmpty(exchange.getRequest().getHeaders().getFirst("Client"));
    }

    @Bean
    @ConditionalOnFloodweir
    RouteLocator routes(RouteLocatorBuilder routes, Environment settings) {
      return routes
          .routes()
          .route(
              "search",
              route ->
                  route
                      .path("/search")
                      .filters(
                          filters ->
                              filters
                                  .requestRateLimiter()
                                  .rateLimiter(
                                      GatewayRateLimiter.class,
                                      limit -> limit.setReplenishRate(1).setBurstCapacity(2))
                                  .and())
                      .uri(settings.getProperty("backend")))
          .build();
    }
  }

  @BeforeAll
  static void start() throws IOException {
    backend = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    backend.createContext(
        "/",
        exchange -> {
          REACHED.incrementAndGet();
          exchange.sendResponseHeaders(200, -1);
          exchange.close();
        });
    backend.start();
  }

  @AfterAll
  static void stop() {
    backend.stop(0);
  }

  private static TestApp.Builder gateway(String yaml, String... properties) {
    return TestApp.on(Stack.NETTY)
        .yaml(yaml)
        .properties("backend=http://127.0.0.1:" + backend.getAddress().getPort())
        .properties(properties)
        .enable(Feature.GATEWAY)
        .with(Beans.class);
  }

  private static long passed(String path, String client, TestApp... gateways) {
    List<CompletableFuture<Reply>> replies =
        IntStream.range(0, 24)
            .mapToObj(
                i -> gateways[i % gateways.length].sendAsync("GET", path, "", "Client", client))
            .toList();
    List<Integer> statuses = replies.stream().map(reply -> reply.join().status()).toList();
    assertThat(statuses).isSubsetOf(200, 429);
    return statuses.stream().filter(status -> status == 200).count();
  }

  private static void awaitRedis(TestApp app) {
    await()
        .atMost(Duration.ofMinutes(1))
        .until(() -> app.bean(Rules.class).redis().orElseThrow().up());
  }

  @Test
  void startUpIsRefusedUntilRedisOrALocalScopeIsChosen() {
    assertThatThrownBy(gateway(ROUTES, "logging.level.root=off")::start)
        .hasMessageContaining("floodweir.redis.url")
        .hasMessageContaining("floodweir.limiters.gateway.scope=local");
  }

  @Test
  void gatewaysShareOneLimitThroughRedisAndEachFollowsOnFailure() {
    try (RedisServer redis = RedisServer.start()) {
      String[] shared = {"floodweir.redis.url=" + redis.url(), "floodweir.redis.timeout=10s"};
      try (TestApp one = gateway(ROUTES, shared).systemClock().start();
          TestApp closed =
              gateway(ROUTES, shared)
                  .properties("floodweir.limiters.gateway.on-failure=closed")
                  .systemClock()
                  .start()) {
        awaitRedis(one);
        awaitRedis(closed);
        assertThat(passed("/kebab", "ann", one, closed)).isEqualTo(10);
        assertThat(passed("/kebab", "ann", one)).isZero();

        redis.close();
        assertThat(passed("/kebab", "ann", one)).isZero();
        assertThat(one.get("/kebab", "Client", "bob").status()).isEqualTo(200);
        Reply unavailable = closed.get("/kebab", "Client", "bob");
        assertThat(unavailable.status()).isEqualTo(503);
        assertThat(unavailable.header("Retry-After")).isNotNull();
      }
    }
  }

  @Test
  void theManualsRouteWorksWithRenamedHeaders() {
    try (TestApp app =
        gateway(
                Manual.page("gateway.md").block("yaml", 0),
                LOCAL,
                "floodweir.redis.url=unix:///nonexistent/redis.sock",
                "spring.cloud.gateway.server.webflux.redis-rate-limiter.remaining-header=X-Left")
            .start()) {
      assertThat(app.get("/orders/1", "Client", "ann").header("X-Left")).isEqualTo("19");
      assertThat(passed("/orders/1", "ann", app)).isEqualTo(19);
    }
  }

  @Test
  void defaultFiltersLimitEachRouteApartAndAnotherLimiterKeepsItsRoute() {
    String yaml =
        """
        spring.cloud.gateway.server.webflux:
          default-filters:
            - name: RequestRateLimiter
              args: {redis-rate-limiter: {replenish-rate: 1, burst-capacity: 3}}
          routes:
            - {id: one, uri: "${backend}", predicates: [Path=/one]}
            - {id: two, uri: "${backend}", predicates: [Path=/two]}
        """;
    try (TestApp app = gateway(yaml, LOCAL).with(SecondLimiter.Importer.class).start()) {
      assertThat(passed("/one", "ann", app)).isEqualTo(3);
      assertThat(passed("/two", "ann", app)).isEqualTo(3);
      var answer = app.bean(RateLimiter.class).isAllowed(SecondLimiter.ROUTE, "ann").block();
      assertThat(((RateLimiter.Response) answer).getHeaders()).containsKey("X-Second");
    }
  }

  @Test
  void aRouteWithNoIdHasOneCountAcrossInstances() {
    String yaml =
        """
        spring.cloud.gateway.server.webflux.routes:
          - uri: ${backend}
            predicates: [Path=/one]
            filters: &limited
              - name: RequestRateLimiter
                args: {redis-rate-limiter: {replenish-rate: 1, burst-capacity: 6000, requested-tokens: 600}}
          - {uri: "${backend}", predicates: [Path=/two], filters: *limited}
          - {uri: "${backend}", predicates: [Path=/free]}
        """;
    try (RedisServer redis = RedisServer.start()) {
      String[] shared = {"floodweir.redis.url=" + redis.url(), "floodweir.redis.timeout=10s"};
      try (TestApp one = gateway(yaml, shared).systemClock().start();
          TestApp other = gateway(yaml, shared).systemClock().start()) {
        awaitRedis(one);
        awaitRedis(other);
        assertThat(passed("/one", "ann", one, other)).isEqualTo(10);
        assertThat(passed("/two", "ann", one, other)).isEqualTo(10);
        assertThat(passed("/free", "ann", one, other)).isEqualTo(24);
      }
    }
  }

  @Test
  void aRouteHoldsItsPermitsForTheRoutedExchange() throws IOException {
    String yaml =
        """
        spring.cloud.gateway.server.webflux.routes:
          - id: exports
            uri: ${slow}
            predicates: [Path=/**]
            filters:
              - name: RequestRateLimiter
                args:
                  redis-rate-limiter: {replenish-rate: 1, burst-capacity: 99, requested-tokens: 3, concurrent: 1}
        """;
    byte[] request = "GET / HTTP/1.1\r\nHost: x\r\nClient: ann\r\n\r\n".getBytes(UTF_8);
    byte[] head =
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\na".getBytes(UTF_8);
    try (ServerSocket slow = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        TestApp app =
            gateway(yaml, LOCAL, "slow=http://127.0.0.1:" + slow.getLocalPort()).start()) {
      slow.setSoTimeout(60_000);
      Permits permits = new Permits(app.bean(Rules.class));
      for (boolean clientLeaves : List.of(false, true)) {
        try (Socket client = new Socket("127.0.0.1", app.port())) {
          client.getOutputStream().write(request);
          try (Socket routed = slow.accept()) {
            assertThat(routed.getInputStream().read()).isEqualTo('G');
            routed.getOutputStream().write(head);
            assertThat(new String(client.getInputStream().readNBytes(12), UTF_8)).endsWith("200");
            assertThat(permits.held()).isEqualTo(3);
            assertThat(app.get("/", "Client", "ann").status()).isEqualTo(429);
            if (clientLeaves) {
              client.shutdownOutput();
            } else {
              routed.getOutputStream().write('b');
            }
            permits.awaitHeld(0);
          }
        }
      }
      assertThatThrownBy(
              () ->
                  app.bean(RulesReloader.class)
                      .reload("floodweir.limiters.gateway: {limit: concurrent 5, scope: local}"))
          .hasMessageContaining("redis-rate-limiter.concurrent");
    }
  }

  @Test
  void eachLimiterFilterOfARouteHasItsOwnLimitAndCount() {
    String yaml =
        """
        spring.cloud.gateway.server.webflux.routes:
          - id: strict-first
            uri: ${backend}
            predicates: [Path=/one]
            filters:
              - name: RequestRateLimiter
                args: {redis-rate-limiter: {replenish-rate: 1, burst-capacity: 3}}
              - name: RequestRateLimiter
                args:
                  key-resolver: "#{@everyone}"
                  redis-rate-limiter: {replenish-rate: 1, burst-capacity: 5}
          - id: twins
            uri: ${backend}
            predicates: [Path=/two]
            filters:
              - &four
                name: RequestRateLimiter
                args: {redis-rate-limiter: {replenish-rate: 1, burst-capacity: 4}}
              - *four
        """;
    try (TestApp app = gateway(yaml, LOCAL).with(Everyone.class).start()) {
      assertThat(passed("/one", "ann", app)).isEqualTo(3);
      app.context().publishEvent(new RefreshRoutesEvent(this));
      assertThat(passed("/one", "bob", app)).isEqualTo(2);
      assertThat(passed("/two", "ann", app)).isEqualTo(4);
    }
  }

  @Test
  void theLimiterHonoursCountStatusAndRefusesWhatRoutesReplace() {
    try (TestApp app =
        gateway(ROUTES, LOCAL, "floodweir.limiters.gateway.count-status=401").start()) {
      for (int i = 0; i < 5; i++) {
        assertThat(app.get("/search", "Client", "ann").status()).isEqualTo(200);
        app.awaitIdle();
      }
      assertThatThrownBy(
              () -> app.bean(RulesReloader.class).reload("floodweir.limiters.gateway.cost: 2"))
          .hasMessageContaining("requested-tokens");
    }
  }

  @Test
  void withFloodweirOffTheRoutesStillLoadAndPass() {
    try (TestApp app = gateway(ROUTES, "floodweir.enabled=false").start()) {
      assertThat(passed("/kebab", "ann", app)).isEqualTo(24);
    }
  }

  // Apart from the tests above, as a gateway that closes takes Netty's shared event loops with it.
  @Nested
  class WithALocalScope {
    private static TestApp local;

    @BeforeAll
    static void start() {
      local = gateway(ROUTES, LOCAL).start();
    }

    @AfterAll
    static void stop() {
      local.close();
    }

    @Test
    void aRouteKeepsGatewaysHeadersAndGainsRetryAfter() {
      Reply first = local.get("/kebab", "Client", "ann");
      assertThat(first.header("X-RateLimit-Remaining")).isEqualTo("5400");
      assertThat(first.header("X-RateLimit-Replenish-Rate")).isEqualTo("1");
      assertThat(first.header("X-RateLimit-Burst-Capacity")).isEqualTo("6000");
      assertThat(first.header("X-RateLimit-Requested-Tokens")).isEqualTo("600");
      assertThat(first.header("Retry-After")).isNull();

      REACHED.set(0);
      assertThat(passed("/kebab", "ann", local)).isEqualTo(9);
      assertThat(REACHED).hasValue(9);
      Reply refused = local.get("/kebab", "Client", "ann");
      assertThat(refused.header("X-RateLimit-Remaining")).isEqualTo("0");
      assertThat(refused.header("Retry-After")).isEqualTo("600");

      KeyState state = local.bean(Rules.class).peek("gateway", "a:ann", "1/s burst 6000").join();
      assertThat(state.limits().get(0).resetAfter()).isEqualTo(Duration.ofSeconds(6000));

      local.clock().advance(Duration.ofSeconds(600));
      assertThat(passed("/kebab", "ann", local)).isEqualTo(1);
    }

    @Test
    void routesAndKeysCountApartHoweverTheyAreSpelt() {
      assertThat(passed("/kebab", "b:c", local)).isEqualTo(10);
      assertThat(passed("/camel", "c", local)).isEqualTo(10);
      assertThat(passed("/search", "c", local)).isEqualTo(2);
    }

    @Test
    void aCapacityOfZeroRefusesEverythingWithTheRoutesOwnStatus() {
      Reply reply = local.get("/shut", "Client", "ann");
      assertThat(reply.status()).isEqualTo(403);
      assertThat(reply.header("X-RateLimit-Remaining")).isEqualTo("0");
      assertThat(reply.header("Retry-After")).isNull();
    }

    @Test
    void refreshesRefillNothingAndBadOnesChangeNothing() {
      assertThat(passed("/kebab", "dan", local)).isEqualTo(10);
      local.context().publishEvent(new RefreshRoutesEvent(this));
      local.bean(RulesReloader.class).reload();
      var zero = new FilterArgsEvent(this, "a", Map.of("redis-rate-limiter.replenish-rate", "0"));
      assertThatThrownBy(() -> local.context().publishEvent(zero))
          .hasMessageContaining("route 'a': replenish-rate");
      String unchosen = "floodweir.limiters.gateway.scope: shared";
      assertThatThrownBy(() -> local.bean(RulesReloader.class).reload(unchosen))
          .hasMessageContaining("floodweir.redis.url");
      assertThat(passed("/kebab", "dan", local)).isZero();
    }
  }
}
