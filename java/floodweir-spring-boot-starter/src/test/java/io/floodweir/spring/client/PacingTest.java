package io.floodweir.spring.client;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.floodweir.Account;
import io.floodweir.KeyState;
import io.floodweir.ManualClock;
import io.floodweir.Rules;
import io.floodweir.RulesConfig;
import io.floodweir.spring.annotation.RateLimitedException;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.TestApp;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestClientResponseException;
import org.springframework.web.reactive.function.client.WebClient;
import reactor.core.Disposable;
import reactor.core.publisher.Mono;

@Timeout(300)
class PacingTest {
  enum Client {
    REST_CLIENT,
    REST_TEMPLATE,
    WEB_CLIENT
  }

  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final HttpServer partner =
      HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
  private final String url = "http://127.0.0.1:" + partner.getAddress().getPort();
  private final AtomicInteger received = new AtomicInteger();
  private final CountDownLatch finish = new CountDownLatch(1);
  private final ManualClock clock = new ManualClock(TestApp.START);
  private volatile String retryAfter;
  private Rules rules;

  PacingTest() throws IOException {
    partner.setExecutor(threads);
    partner.createContext("/", this::answer);
    partner.start();
  }

  /** The path is a status; or it stalls before or in the body; or it drops the connection. */
  private void answer(HttpExchange exchange) throws IOException {
    received.incrementAndGet();
    String path = exchange.getRequestURI().getPath().substring(1);
    try (exchange) {
      if (path.equals("drop")) {
        return;
      } else if (path.equals("silent")) {
        finish.await();
      }
      if (retryAfter != null) {
        exchange.getResponseHeaders().set("Retry-After", retryAfter);
      }
      exchange.sendResponseHeaders(path.matches("\\d+") ? Integer.parseInt(path) : 200, 0);
      exchange.getResponseBody().write("one\n".getBytes(java.nio.charset.StandardCharsets.UTF_8));
      exchange.getResponseBody().flush();
      if (path.equals("stream")) {
        finish.await();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  @AfterEach
  void stop() {
    finish.countDown();
    partner.stop(0);
    threads.shutdownNow();
    rules.close();
  }

  private void limit(String settings) {
    rules =
        Rules.builder(RulesConfig.ofYaml("floodweir: {limiters: {bank: {" + settings + "}}}"))
            .clock(clock)
            .build();
  }

  private KeyState state(String key) {
    return rules.usage("bank", new Account(key)).join();
  }

  private long permits() {
    return state("").limits().get(0).used();
  }

  private RestClient restClient() {
    return RestClient.builder().requestInterceptor(new PacingInterceptor(rules, "bank")).build();
  }

  private WebClient webClient() {
    return WebClient.builder().filter(new PacingFilter(rules, "bank")).build();
  }

  private int get(Client client, String path) {
    try {
      if (client == Client.WEB_CLIENT) {
        return webClient()
            .get()
            .uri(url + path)
            .exchangeToMono(response -> Mono.just(response.statusCode().value()))
            .block();
      } else if (client == Client.REST_CLIENT) {
        return restClient()
            .get()
            .uri(url + path)
            .retrieve()
            .toEntity(String.class)
            .getStatusCode()
            .value();
      }
      return template(path);
    } catch (RestClientResponseException e) {
      return e.getStatusCode().value();
    }
  }

  @SuppressWarnings({"deprecation", "removal"})
  private int template(String path) {
    var template = new org.springframework.web.client.RestTemplate();
    template.getInterceptors().add(new PacingInterceptor(rules, "bank"));
    return template.getForEntity(url + path, String.class).getStatusCode().value();
  }

  @ParameterizedTest
  @EnumSource
  void aCallWaitsForItsTurnOrIsNotSent(Client client) {
    limit("limit: 1/100ms, max-wait: 150ms");
    get(client, "/200");
    long start = System.nanoTime();
    assertThat(get(client, "/200")).isEqualTo(200);
    assertThat(Duration.ofNanos(System.nanoTime() - start)).isGreaterThan(Duration.ofMillis(99));
    assertThatThrownBy(() -> get(client, "/200")).isInstanceOf(RateLimitedException.class);
    assertThat(received).hasValue(2);
  }

  @ParameterizedTest
  @EnumSource
  void aPartnersRetryAfterHoldsTheNextCalls(Client client) {
    limit("limit: 100/s");
    retryAfter = "120";
    assertThat(get(client, "/429")).isEqualTo(429);
    assertThatThrownBy(() -> get(client, "/200"))
        .isInstanceOf(RateLimitedException.class)
        .hasMessageContaining("PAUSED");
    clock.advance(Duration.ofSeconds(120));
    assertThat(get(client, "/200")).isEqualTo(200);
    assertThat(state("").pausedFor()).isEmpty();
    assertThat(received).hasValue(2);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      429 | 120 | PT2M
      503 | 1.5 | PT1.5S
      429 | 99999999999999999999999 | PT1H
      503 | Sun, 01 Mar 2015 00:10:00 GMT | PT10M
      429 | Sun Mar 01 00:10:00 2015 | PT10M
      429 | Fri, 01 Jan 2100 00:00:00 GMT | PT1H
      429 | Sat, 28 Feb 2015 00:00:00 GMT |
      429 | 0 |
      429 | -5 |
      429 | soon |
      429 | |
      500 | 120 |
      """)
  void retryAfterIsSecondsOrADateByThePartnersClock(int status, String value, Duration pause) {
    limit("limit: 100/s");
    var headers = new org.springframework.http.HttpHeaders();
    headers.set("Date", "Sun, 01 Mar 2015 00:00:00 GMT");
    if (value != null) {
      headers.set("Retry-After", value);
    }
    new Pacing(rules, "bank", Pacing.DEFAULT_MAX_PAUSE)
        .pauseIfAsked("", org.springframework.http.HttpStatusCode.valueOf(status), headers)
        .join();
    assertThat(state("").pausedFor().orElse(null)).isEqualTo(pause);
  }

  @Test
  void eachKeyIsPausedApartAndNoLongerThanTheCap() {
    limit("limit: 100/s");
    retryAfter = "Fri, 01 Jan 2100 00:00:00 GMT";
    PacingFilter filter =
        new PacingFilter(rules, "bank")
            .withKey(request -> request.url().getHost())
            .withMaxPause(Duration.ofMinutes(5));
    WebClient.builder()
        .filter(filter)
        .build()
        .get()
        .uri(url + "/503")
        .exchangeToMono(response -> response.releaseBody())
        .block();
    assertThat(state("127.0.0.1").pausedFor()).contains(Duration.ofMinutes(5));
    assertThat(state("").pausedFor()).isEmpty();
    assertThatThrownBy(() -> new PacingInterceptor(rules, "bnak")).hasMessageContaining("bnak");
  }

  @Test
  void aPauseHoldsOnEveryNode() {
    try (RedisServer redis = RedisServer.start()) {
      RulesConfig config =
          RulesConfig.ofYaml(
              "floodweir: {limiters: {bank: {limit: [100/s, concurrent 1]}}, redis: {url: '%s', application: shop, timeout: 10s, startup-wait: 30s}}"
                  .formatted(redis.url()));
      retryAfter = "600";
      rules = Rules.of(config);
      assertThat(get(Client.WEB_CLIENT, "/429")).isEqualTo(429);
      rules.close();
      rules = Rules.of(config);
      assertThatThrownBy(() -> get(Client.REST_CLIENT, "/200")).hasMessageContaining("PAUSED");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aPermitReturnsAfterAnyAnswerOrFailure(Client client) {
    limit("limit: concurrent 1");
    assertThat(List.of(get(client, "/200"), get(client, "/500"), get(client, "/200")))
        .containsExactly(200, 500, 200);
    assertThatThrownBy(() -> get(client, "/drop")).isNotInstanceOf(RateLimitedException.class);
    assertThat(permits()).isZero();
  }

  @Test
  void aStreamHoldsItsPermitUntilItIsClosed() throws Exception {
    limit("limit: concurrent 1, max-wait: 1m");
    CompletableFuture<Integer> next;
    try (InputStream body =
        restClient()
            .get()
            .uri(url + "/stream")
            .exchange((request, response) -> response.getBody(), false)) {
      assertThat(body.read()).isEqualTo('o');
      assertThat(permits()).isEqualTo(1);
      next = CompletableFuture.supplyAsync(() -> get(Client.REST_CLIENT, "/200"), threads);
      await().until(() -> rules.prometheus().contains("rate_limit_waiting 1"));
      finish.countDown();
    }
    assertThat(next.get()).isEqualTo(200);
    assertThat(permits()).isZero();
  }

  @Test
  void aBodyThatIsReadLaterHoldsItsPermitTillThen() {
    limit("limit: concurrent 1");
    var entity = webClient().get().uri(url + "/200").retrieve().toEntityFlux(String.class).block();
    assertThat(permits()).isEqualTo(1);
    assertThat(entity.getBody().collectList().block()).containsExactly("one");
    webClient().get().uri(url + "/204").retrieve().toBodilessEntity().block();
    restClient().get().uri(url + "/200").retrieve().toBodilessEntity();
    assertThat(permits()).isZero();
  }

  @Test
  void cancellingReleasesAPermitAtAnyStage() {
    limit("limit: concurrent 1, max-wait: 1m");
    List<String> lines = new CopyOnWriteArrayList<>();
    Disposable reading =
        webClient()
            .get()
            .uri(url + "/stream")
            .retrieve()
            .bodyToFlux(String.class)
            .subscribe(lines::add);
    await().atMost(Duration.ofMinutes(1)).until(() -> !lines.isEmpty());
    assertThat(permits()).isEqualTo(1);

    Mono<String> silent =
        webClient().get().uri(url + "/silent").retrieve().bodyToMono(String.class);
    silent.subscribe().dispose();
    Disposable sent = silent.subscribe();
    assertThat(received).hasValue(1);
    reading.dispose();
    await().atMost(Duration.ofMinutes(1)).until(() -> received.get() == 2);
    sent.dispose();
    await().atMost(Duration.ofMinutes(1)).until(() -> permits() == 0);
  }
}
