package io.floodweir.spring.web;

import io.floodweir.spring.RateLimitAttributes;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletContainerInitializer;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.OutputStream;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.springframework.beans.BeanUtils;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication.Type;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.annotation.Bean;
import org.springframework.core.annotation.Order;
import org.springframework.http.HttpStatus;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.ClassUtils;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.request.async.DeferredResult;
import org.springframework.web.reactive.socket.server.RequestUpgradeStrategy;
import org.springframework.web.reactive.socket.server.support.HandshakeWebSocketService;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebExceptionHandler;
import org.springframework.web.server.WebFilter;
import org.springframework.web.servlet.mvc.method.annotation.SseEmitter;
import org.springframework.web.servlet.mvc.method.annotation.StreamingResponseBody;
import org.springframework.web.socket.handler.TextWebSocketHandler;
import org.springframework.web.socket.server.jetty.JettyRequestUpgradeStrategy;
import org.springframework.web.socket.server.standard.StandardWebSocketUpgradeStrategy;
import org.springframework.web.socket.server.support.DefaultHandshakeHandler;
import org.springframework.web.socket.server.support.WebSocketHttpRequestHandler;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** Handlers of every kind, each of which goes on until the test finishes its {@link Call}. */
final class LongCalls {
  static final String CALL = "Test-Call";
  private static final Map<String, Call> CALLS = new ConcurrentHashMap<>();
  private static final Duration TICK = Duration.ofMillis(5);

  private LongCalls() {}

  /** A request names its call in a header. */
  static final class Call {
    final String name = Integer.toString(CALLS.size());
    final CompletableFuture<Void> started = new CompletableFuture<>();
    private final CompletableFuture<String> finished = new CompletableFuture<>();

    Call() {
      CALLS.put(name, this);
    }

    void finish() {
      finished.complete("done");
    }
  }

  static CompletableFuture<String> start(String name) {
    Call call = CALLS.get(name);
    call.started.complete(null);
    return call.finished.copy();
  }

  private static void stream(String call, OutputStream body) throws IOException {
    for (CompletableFuture<String> finished = start(call); !finished.isDone(); ) {
      body.write(new byte[1 << 14]);
      body.flush();
      LockSupport.parkNanos(TICK.toNanos());
    }
  }

  private static <T> T firstPresent(Class<T> type, String... names) {
    // Not the context's loader, from which Jetty hides its own classes.
    ClassLoader loader = LongCalls.class.getClassLoader();
    String name = Stream.of(names).filter(n -> ClassUtils.isPresent(n, loader)).findFirst().get();
    return BeanUtils.instantiateClass(ClassUtils.resolveClassName(name, loader), type);
  }

  /** Readies Jetty for WebSockets, if it is the server. */
  private static boolean isJetty(HttpServletRequest request) throws ServletException {
    if (!request.getServletContext().getServerInfo().startsWith("jetty")) {
      return false;
    }
    String name = ".websocket.server.config.JettyWebSocketServletContainerInitializer";
    firstPresent(
            ServletContainerInitializer.class,
            "org.eclipse.jetty.ee11" + name,
            "org.eclipse.jetty.ee10" + name)
        .onStartup(null, request.getServletContext());
    return true;
  }

  @RestController
  static class Both {
    @GetMapping("/")
    CompletableFuture<String> future(@RequestHeader(name = CALL, required = false) String call) {
      return call == null ? CompletableFuture.completedFuture("done") : start(call);
    }

    @GetMapping("/fails-later")
    CompletableFuture<String> failsLater(@RequestHeader(CALL) String call) {
      return start(call).thenCompose(done -> CompletableFuture.failedFuture(new IOException()));
    }

    @GetMapping("/error-page")
    String fails() {
      throw new IllegalStateException("thrown on purpose");
    }

    @GetMapping(path = "/flux", produces = "text/event-stream")
    Flux<Long> flux(@RequestHeader(CALL) String call) {
      CompletableFuture<String> finished = start(call);
      // Ending it from another thread would interrupt a write, and Tomcat would then hang up.
      return Flux.interval(TICK).onBackpressureDrop().takeWhile(tick -> !finished.isDone());
    }
  }

  @RestController
  @ConditionalOnWebApplication(type = Type.SERVLET)
  static class Mvc {
    @GetMapping("/blocking")
    String blocking(@RequestHeader(CALL) String call) {
      return start(call).join();
    }

    @GetMapping("/error-page/sent")
    void sendError(HttpServletResponse response) throws IOException {
      response.sendError(404);
    }

    @GetMapping("/deferred")
    DeferredResult<String> deferred(@RequestHeader(CALL) String call) {
      DeferredResult<String> result = new DeferredResult<>();
      start(call).thenAccept(result::setResult);
      return result;
    }

    @GetMapping("/error-page/timeout")
    DeferredResult<String> timesOut() {
      return new DeferredResult<>(200L);
    }

    @GetMapping("/streaming")
    StreamingResponseBody streaming(@RequestHeader(CALL) String call) {
      return body -> stream(call, body);
    }

    /** Is dispatched before the filters have returned, and then goes asynchronous again. */
    @GetMapping("/async-twice")
    DeferredResult<Callable<String>> twice(@RequestHeader(CALL) String call) {
      DeferredResult<Callable<String>> result = new DeferredResult<>();
      result.setResult(() -> blocking(call));
      return result;
    }

    /** It reports a cost when the call is finished, even if its client has left. */
    @GetMapping("/events")
    SseEmitter events(@RequestHeader(CALL) String call, HttpServletRequest request) {
      SseEmitter events = new SseEmitter(0L);
      CompletableFuture<String> finished = start(call);
      new Thread(
              () -> {
                try {
                  while (!finished.isDone()) {
                    events.send("tick");
                    LockSupport.parkNanos(TICK.toNanos());
                  }
                  // The server may have noticed between two writes that the client has gone.
                  request.setAttribute(RateLimitAttributes.ACTUAL_COST, 70);
                  events.complete();
                } catch (IOException | IllegalStateException clientHasGone) {
                  finished.thenRun(() -> request.setAttribute(RateLimitAttributes.ACTUAL_COST, 70));
                }
              })
          .start();
      return events;
    }

    @GetMapping("/socket")
    void socket(HttpServletRequest request, HttpServletResponse response)
        throws IOException, ServletException {
      var handshake =
          new DefaultHandshakeHandler(
              isJetty(request)
                  ? new JettyRequestUpgradeStrategy()
                  : new StandardWebSocketUpgradeStrategy());
      new WebSocketHttpRequestHandler(new TextWebSocketHandler(), handshake)
          .handleRequest(request, response);
    }

    /** Answers between the starter's two steps, as authentication does, and delays error pages. */
    @Bean
    FilterRegistrationBean<Filter> slowFilter() {
      FilterRegistrationBean<Filter> registration =
          new FilterRegistrationBean<>(
              (any, response, chain) -> {
                HttpServletRequest request = (HttpServletRequest) any;
                if (request.getRequestURI().equals("/unauthenticated")) {
                  ((HttpServletResponse) response).setStatus(401);
                  stream(request.getHeader(CALL), response.getOutputStream());
                } else if (request.getDispatcherType() == DispatcherType.ERROR) {
                  start(request.getHeader(CALL)).join();
                } else {
                  chain.doFilter(request, response);
                }
              });
      registration.setDispatcherTypes(DispatcherType.REQUEST, DispatcherType.ERROR);
      registration.setOrder(0);
      return registration;
    }
  }

  @RestController
  @ConditionalOnWebApplication(type = Type.REACTIVE)
  static class WebFlux {
    private static final String STRATEGIES =
        "org.springframework.web.reactive.socket.server.upgrade.";

    @GetMapping(path = "/events", produces = "text/event-stream")
    Flux<Long> events(@RequestHeader(CALL) String call, ServerWebExchange exchange) {
      Runnable report = () -> exchange.getAttributes().put(RateLimitAttributes.ACTUAL_COST, 70);
      return new Both().flux(call).doOnCancel(() -> start(call).thenRun(report));
    }

    @GetMapping("/socket")
    Mono<Void> socket(ServerWebExchange exchange) throws ServletException {
      var strategy =
          firstPresent(RequestUpgradeStrategy.class, STRATEGIES + strategy(exchange.getRequest()));
      return new HandshakeWebSocketService(strategy)
          .handleRequest(exchange, session -> session.receive().then());
    }

    private static String strategy(ServerHttpRequest request) throws ServletException {
      Object received = ServerHttpRequestDecorator.getNativeRequest(request);
      if (received instanceof HttpServletRequest servlet) {
        return isJetty(servlet)
            ? "JettyRequestUpgradeStrategy"
            : "StandardWebSocketUpgradeStrategy";
      }
      boolean isUndertow = received.getClass().getName().startsWith("io.undertow.");
      return isUndertow ? "UndertowRequestUpgradeStrategy" : "ReactorNettyRequestUpgradeStrategy";
    }

    @Bean
    @Order(0)
    WebFilter slowFilter() {
      return (exchange, chain) -> {
        if (!exchange.getRequest().getPath().value().equals("/unauthenticated")) {
          return chain.filter(exchange);
        }
        var response = exchange.getResponse();
        response.setStatusCode(HttpStatus.UNAUTHORIZED);
        return response.writeWith(
            Mono.fromFuture(() -> start(exchange.getRequest().getHeaders().getFirst(CALL)))
                .map(text -> response.bufferFactory().wrap(new byte[1])));
      };
    }

    @Bean
    @Order(-2)
    WebExceptionHandler slowErrorPage() {
      return (exchange, error) ->
          Mono.fromFuture(start(exchange.getRequest().getHeaders().getFirst(CALL)))
              .then(Mono.error(error));
    }
  }
}
