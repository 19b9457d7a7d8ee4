package io.floodweir.spring.web;

import static io.floodweir.spring.support.Permits.soon;
import static io.floodweir.spring.web.LongCalls.CALL;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.floodweir.Rules;
import io.floodweir.spring.RulesReloader;
import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.Permits;
import io.floodweir.spring.support.RedisServer;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.Server;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import io.floodweir.spring.web.LongCalls.Call;
import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.net.http.WebSocket;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.yaml.snakeyaml.Yaml;

/** No permit leaks or returns early, on any server. */
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class PermitsTest {
  private static final String FIRST_STEP = "rules.r: {key: global, limit: concurrent 1}";
  private static final String SECOND_STEP = "rules.r: {key: [user, ip], limit: concurrent 1}";

  enum Host {
    MVC_TOMCAT(Stack.TOMCAT, Server.TOMCAT),
    MVC_JETTY(Stack.TOMCAT, Server.JETTY),
    MVC_UNDERTOW(Stack.TOMCAT, Server.UNDERTOW),
    FLUX_NETTY(Stack.NETTY, Server.NETTY),
    FLUX_TOMCAT(Stack.NETTY, Server.TOMCAT),
    FLUX_JETTY(Stack.NETTY, Server.JETTY),
    FLUX_UNDERTOW(Stack.NETTY, Server.UNDERTOW);

    final Stack stack;
    final Server server;
    final SharedApps apps;

    Host(Stack stack, Server server) {
      this.stack = stack;
      this.server = server;
      apps =
          new SharedApps(
              app ->
                  app.server(server)
                      .with(LongCalls.Both.class, LongCalls.Mvc.class, LongCalls.WebFlux.class)
                      .with(Identities.class, QuotaVectorsTest.OneClock.class)
                      .properties(
                          "logging.level.org=off",
                          "server.http2.enabled=" + (server != Server.JETTY)));
    }

    boolean isMvc() {
      return stack == Stack.TOMCAT;
    }
  }

  private TestApp app;
  private Permits permits;

  @AfterAll
  static void stop() {
    List.of(Host.values()).forEach(host -> host.apps.afterAll(null));
  }

  private void start(Host host, String block) {
    assumeTrue(host.server.isPresent());
    app = host.apps.on(host.stack, block);
    permits = new Permits(app.bean(Rules.class));
  }

  private Socket connect(String path, Call call) throws IOException {
    Socket client = new Socket("127.0.0.1", app.port());
    String head = "GET %s HTTP/1.1\r\nHost: x\r\n%s: %s\r\n\r\n".formatted(path, CALL, call.name);
    client.getOutputStream().write(head.getBytes(UTF_8));
    return client;
  }

  private void awaitStart(String path, Call call) {
    soon().alias(path).until(call.started::isDone);
  }

  private void awaitRelease(String path) {
    soon().alias(path).until(() -> permits.held() == 0);
  }

  @ParameterizedTest
  @EnumSource
  void aCallOfAnyKindHoldsItsPermitUntilItsResponseIsComplete(Host host) {
    List<String> paths =
        new ArrayList<>(List.of("/", "/fails-later", "/error-page", "/flux", "/events"));
    if (host.isMvc()) {
      paths.addAll(
          List.of("/blocking", "/error-page/sent", "/deferred", "/streaming", "/async-twice"));
    }
    for (String block : List.of(FIRST_STEP, SECOND_STEP)) {
      start(host, block);
      paths.forEach(this::assertHeldUntilComplete);
    }
  }

  private void assertHeldUntilComplete(String path) {
    Call call = new Call();
    CompletableFuture<Reply> reply = app.sendAsync("GET", path, "", CALL, call.name);
    awaitStart(path, call);
    int status = app.get("/").status();
    call.finish();
    assertThat(status).as(path).isEqualTo(429);
    assertThat(reply.join().status()).as(path).isNotEqualTo(429);
    awaitRelease(path);
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.MATCH_ALL, names = "MVC.*")
  void anAsyncTimeoutReleasesThePermit(Host host) {
    start(host, FIRST_STEP);
    Call call = new Call();
    call.finish();
    assertThat(app.get("/error-page/timeout", CALL, call.name).status()).isEqualTo(503);
    permits.awaitHeld(0);
  }

  @ParameterizedTest
  @EnumSource
  void anAnswerOfAuthenticationHoldsThePermitToo(Host host) {
    start(host, FIRST_STEP + "\nrules.each: {key: [user, ip], limit: 100/h}");
    assertHeldUntilComplete("/unauthenticated");
  }

  @ParameterizedTest
  @EnumSource
  void aClientThatDisconnectsReleasesItsPermit(Host host) throws IOException {
    List<String> paths = new ArrayList<>(List.of("/flux", "/events"));
    if (host.isMvc()) {
      paths.add("/streaming");
    } else if (host.server == Server.NETTY) {
      // The others notice only when they write.
      paths.addAll(List.of("/", "/error-page"));
    }
    for (String block : List.of(FIRST_STEP, SECOND_STEP)) {
      start(host, block);
      for (String path : paths) {
        Call call = new Call();
        try (Socket client = connect(path, call)) {
          awaitStart(path, call);
          assertThat(permits.held()).as(path).isOne();
        }
        awaitRelease(path);
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void permitsDoNotWaitForAStreamedCost(Host host) throws IOException {
    start(host, "rules.r: {key: global, limit: [100/h, concurrent 1], cost: 'attr:tokens'}");
    Call call = new Call();
    try (Socket client = connect("/events", call)) {
      assertThat(new String(client.getInputStream().readNBytes(12), UTF_8)).endsWith("200");
    }
    permits.awaitHeld(0);
    call.finish();
    Rules rules = permits.rules();
    soon().until(() -> rules.peek("r", "", null).join().limits().get(0).remaining() == 30);
  }

  @ParameterizedTest
  @EnumSource
  void aClientThatDisconnectsWhileItWaitsHoldsNobodyUp(Host host) throws IOException {
    start(host, "rules.r: {key: global, limit: concurrent 1, max-wait: 1h}");
    Call holder = new Call();
    CompletableFuture<Reply> first = app.sendAsync("GET", "/", "", CALL, holder.name);
    awaitStart("/", holder);
    Call leaver = new Call();
    try (Socket client = connect("/flux", leaver)) {
      permits.awaitWaiting(1);
    }
    if (host.server == Server.NETTY) {
      permits.awaitWaiting(0);
    }
    CompletableFuture<Reply> last = app.sendAsync("GET", "/", "");
    permits.awaitWaiting(host.server == Server.NETTY ? 1 : 2);
    holder.finish();
    assertThat(List.of(first.join().status(), last.join().status())).containsOnly(200);
    permits.awaitHeld(0);
  }

  @ParameterizedTest
  @EnumSource
  void aWebSocketHoldsItsPermitForTheSession(Host host) throws Exception {
    assumeFalse(host == Host.MVC_UNDERTOW, "its WebSockets for servlets are another library");
    for (String block : List.of(FIRST_STEP, SECOND_STEP)) {
      start(host, block);
      WebSocket socket =
          HttpClient.newHttpClient()
              .newWebSocketBuilder()
              .buildAsync(
                  URI.create("ws://127.0.0.1:" + app.port() + "/socket"),
                  new WebSocket.Listener() {})
              .join();
      app.awaitIdle();
      // Long enough for the starter to have looked at the connection.
      Thread.sleep(100);
      assertThat(app.get("/").status()).isEqualTo(429);
      if (block.equals(FIRST_STEP)) {
        socket.sendClose(WebSocket.NORMAL_CLOSURE, "").join();
      } else {
        socket.abort();
      }
      permits.awaitHeld(0);
    }
    // An upgrade that does not happen is an ordinary request, whose connection stays open.
    try (Socket client = new Socket("127.0.0.1", app.port())) {
      String head =
          "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
      client.getOutputStream().write(head.getBytes(UTF_8));
      assertThat(new String(client.getInputStream().readNBytes(12), UTF_8)).endsWith("200");
      permits.awaitHeld(0);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"MVC_TOMCAT", "FLUX_NETTY", "FLUX_TOMCAT"})
  void aResetOfAnHttp2StreamReleasesItsPermit(Host host) throws Exception {
    start(host, FIRST_STEP);
    HttpClient client = HttpClient.newHttpClient();
    URI root = URI.create("http://127.0.0.1:" + app.port());
    client.send(HttpRequest.newBuilder(root.resolve("/")).build(), BodyHandlers.discarding());
    permits.awaitHeld(0);
    var request = HttpRequest.newBuilder(root.resolve("/flux")).header(CALL, new Call().name);
    var stream = client.send(request.build(), BodyHandlers.ofInputStream());
    assertThat(stream.version()).isEqualTo(HttpClient.Version.HTTP_2);
    assertThat(permits.held()).isOne();
    stream.body().close();
    permits.awaitHeld(0);
  }

  @ParameterizedTest
  @EnumSource(names = {"MVC_TOMCAT", "FLUX_NETTY"})
  void aReloadThatChangesTheLimitKeepsWhatIsHeld(Host host) {
    start(host, "rules.r: {key: global, limit: concurrent 2}");
    List<Call> calls = List.of(new Call(), new Call());
    calls.forEach(call -> app.sendAsync("GET", "/", "", CALL, call.name));
    permits.awaitHeld(2);
    app.bean(RulesReloader.class).reload("floodweir." + FIRST_STEP);
    calls.get(0).finish();
    permits.awaitHeld(1);
    assertThat(app.get("/").status()).isEqualTo(429);
    calls.get(1).finish();
    permits.awaitHeld(0);
    assertThat(app.get("/").status()).isEqualTo(200);
  }

  @ParameterizedTest
  @EnumSource(names = {"MVC_TOMCAT", "FLUX_NETTY"})
  void theVectorsPassLocallyAndOnRedis(Host host) {
    String text = Manual.read(Manual.ROOT.resolve("tests/vectors/permits.json"));
    List<Map<String, Object>> vectors = new Yaml().load(text);
    vectors.forEach(vector -> run(host, vector, ""));
    try (RedisServer redis = RedisServer.start()) {
      String settings =
          "redis: {url: '%s', application: case-%d, timeout: 10s, startup-wait: 30s, on-failure: closed}";
      vectors.forEach(
          vector -> run(host, vector, settings.formatted(redis.url(), vectors.indexOf(vector))));
      start(host, "enabled: true");
    }
  }

  @SuppressWarnings("unchecked")
  private void run(Host host, Map<String, Object> vector, String settings) {
    String block = new Yaml().dump(vector.get("floodweir"));
    start(host, block + "trusted-proxies: [127.0.0.1]\n" + settings);
    // The clock is shared and never goes back.
    long shift = app.clock().now().getEpochSecond() - TestApp.START.getEpochSecond() + 60;
    Map<Call, Double> ends = new HashMap<>();
    for (var request : (List<Map<String, Object>>) vector.get("requests")) {
      double time = ((Number) request.get("time")).doubleValue();
      app.clock().set(Instant.ofEpochMilli(Math.round(time * 1000)).plusSeconds(shift));
      ends.keySet().stream().filter(call -> ends.get(call) <= time).forEach(Call::finish);
      permits.awaitHeld(ends.values().stream().filter(end -> end > time).count());

      Call call = new Call();
      String peer = (String) request.get("peer");
      var reply = app.sendAsync("GET", "/", "", CALL, call.name, "X-Forwarded-For", peer);
      CompletableFuture.anyOf(call.started, reply).join();
      var expected = (Map<String, Object>) request.get("expect");
      if (call.started.isDone()) {
        ends.put(call, time + ((Number) request.getOrDefault("duration", 0)).doubleValue());
      }
      assertThat(call.started.isDone() ? 200 : reply.join().status())
          .as("%s", request)
          .isEqualTo(expected.get("status"));
      ((Map<String, String>) expected.getOrDefault("headers", Map.of()))
          .forEach((name, value) -> assertThat(reply.join().header(name)).isEqualTo(value));
    }
    ends.keySet().forEach(Call::finish);
    permits.awaitHeld(0);
  }
}
