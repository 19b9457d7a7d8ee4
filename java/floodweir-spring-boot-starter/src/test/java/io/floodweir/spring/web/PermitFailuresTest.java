package io.floodweir.spring.web;

import static io.floodweir.spring.support.Permits.soon;
import static io.floodweir.spring.web.LongCalls.CALL;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.floodweir.Rules;
import io.floodweir.spring.support.Permits;
import io.floodweir.spring.support.Server;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import io.floodweir.spring.web.LongCalls.Call;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.Socket;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication.Type;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.annotation.Bean;
import org.springframework.core.annotation.Order;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.ReflectionUtils;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Mono;

/** No permit leaks where Reactor or the server does not tell that a call has ended. */
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class PermitFailuresTest {
  private static final String RULE = "rules.r: {key: global, limit: concurrent 1}";
  private static final int BEFORE_THE_STARTER = -200;
  private static volatile String failure;
  private static volatile HttpServletRequest recycled;

  @RegisterExtension
  static final SharedApps TOMCAT = new SharedApps(app -> setUp(app.server(Server.TOMCAT)));

  @RegisterExtension static final SharedApps USUAL = new SharedApps(PermitFailuresTest::setUp);

  private TestApp app;
  private Permits permits;

  private static TestApp.Builder setUp(TestApp.Builder app) {
    return app.with(LongCalls.Both.class, LongCalls.Mvc.class, LongCalls.WebFlux.class)
        .with(Identities.class, Mvc.class, WebFlux.class)
        .properties("logging.level.root=off");
  }

  /** The same request, with no way to the server's own classes. */
  private static <T> T opaque(Class<T> type, Object request) {
    return type.cast(
        Proxy.newProxyInstance(
            type.getClassLoader(),
            new Class<?>[] {type},
            (proxy, method, arguments) ->
                ReflectionUtils.invokeMethod(method, request, arguments)));
  }

  @ConditionalOnWebApplication(type = Type.SERVLET)
  static class Mvc {
    @Bean
    FilterRegistrationBean<Filter> hideServer() {
      FilterRegistrationBean<Filter> registration =
          new FilterRegistrationBean<>(
              (request, response, chain) -> {
                try {
                  chain.doFilter(opaque(HttpServletRequest.class, request), response);
                } catch (IllegalStateException e) {
                  failure = e.toString();
                  throw e;
                }
              });
      registration.addUrlPatterns("/socket");
      registration.setOrder(BEFORE_THE_STARTER);
      return registration;
    }
  }

  @RestController
  @ConditionalOnWebApplication(type = Type.REACTIVE)
  static class WebFlux {
    @GetMapping("/fatal")
    String fatal(@RequestHeader(CALL) String call) {
      LongCalls.start(call);
      throw new StackOverflowError("thrown on purpose");
    }

    /** Goes on after the server has recycled its response, as one may when the client has gone. */
    @GetMapping("/recycled")
    Mono<Void> recycled(@RequestHeader(CALL) String call, ServerWebExchange exchange) {
      recycled = ServerHttpRequestDecorator.getNativeRequest(exchange.getRequest());
      return exchange
          .getResponse()
          .setComplete()
          .then(Mono.fromRunnable(() -> recycled.getAsyncContext().complete()))
          .then(Mono.fromFuture(() -> LongCalls.start(call)))
          .then();
    }

    @Bean
    @Order(BEFORE_THE_STARTER)
    WebFilter hideServer() {
      return (exchange, chain) -> {
        exchange.getAttributes().put("own", exchange.getRequest());
        ServerHttpRequest hidden = opaque(ServerHttpRequest.class, exchange.getRequest());
        return chain
            .filter(
                hidden.getHeaders().getUpgrade() == null
                    ? exchange
                    : exchange.mutate().request(hidden).build())
            .doOnError(error -> failure = error.toString());
      };
    }

    @Bean
    @Order(0)
    WebFilter showServer() {
      return (exchange, chain) ->
          chain.filter(
              exchange.mutate().request(exchange.<ServerHttpRequest>getAttribute("own")).build());
    }
  }

  private void start(SharedApps apps, Stack stack, String block) {
    app = apps.on(stack, block);
    permits = new Permits(app.bean(Rules.class));
  }

  private Socket connect(String path, String headers) throws IOException {
    Socket client = new Socket("127.0.0.1", app.port());
    client.setSoTimeout(60_000);
    String head = "GET %s HTTP/1.1\r\nHost: x\r\n%s\r\n\r\n".formatted(path, headers);
    client.getOutputStream().write(head.getBytes(UTF_8));
    return client;
  }

  @Test
  void aFatalErrorReleasesThePermit() throws IOException {
    for (SharedApps apps : new SharedApps[] {USUAL, TOMCAT}) {
      start(apps, Stack.NETTY, RULE);
      Call call = new Call();
      try (Socket client = connect("/fatal", CALL + ": " + call.name)) {
        soon().until(call.started::isDone);
        permits.awaitHeld(0);
        app.awaitIdle();
      }
    }
  }

  @Test
  void aFatalErrorAfterAWaitReleasesThePermit() throws IOException {
    for (String key : new String[] {"global", "[user, ip]"}) {
      start(USUAL, Stack.NETTY, "rules.r: {limit: concurrent 1, max-wait: 1h, key: " + key + "}");
      Call holder = new Call();
      app.sendAsync("GET", "/", "", CALL, holder.name);
      permits.awaitHeld(1);
      Call call = new Call();
      try (Socket client = connect("/fatal", CALL + ": " + call.name)) {
        permits.awaitWaiting(1);
        holder.finish();
        soon().until(call.started::isDone);
        permits.awaitHeld(0);
      }
    }
  }

  @Test
  void aHandlerThatOutlivesItsResponseReleasesThePermit() throws IOException {
    start(TOMCAT, Stack.NETTY, RULE);
    Call call = new Call();
    try (Socket client = connect("/recycled", "Connection: close\r\n" + CALL + ": " + call.name)) {
      client.getInputStream().readAllBytes();
    }
    soon().until(call.started::isDone);
    soon().untilAsserted(() -> assertThatIllegalStateException().isThrownBy(recycled::getMethod));
    assertThat(permits.held()).isOne();
    call.finish();
    permits.awaitHeld(0);
  }

  /** A Tomcat without the fields that the starter reads is such a server too. */
  @ParameterizedTest
  @EnumSource
  void anUpgradeOnAnUnknownServerFailsAndKeepsNoPermit(Stack stack) throws IOException {
    String handshake =
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            + "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
    start(TOMCAT, stack, "rules.r.limit: 9/h");
    try (Socket client = connect("/socket", handshake)) {
      assertThat(new String(client.getInputStream().readNBytes(12), UTF_8)).endsWith("101");
    }
    start(TOMCAT, stack, RULE);
    failure = "";
    // Tomcat 11 then answers 500, and 10.1 sends nothing.
    try (Socket client = connect("/socket", handshake)) {
      soon().until(() -> failure.contains("`concurrent` limit covers this upgrade"));
      permits.awaitHeld(0);
    }
  }
}
