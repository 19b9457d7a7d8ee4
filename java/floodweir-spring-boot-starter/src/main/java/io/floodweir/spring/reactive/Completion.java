package io.floodweir.spring.reactive;

import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.RequestLoad;
import io.floodweir.spring.request.FatalErrors;
import io.floodweir.spring.request.LimitedRequest;
import io.floodweir.spring.request.ServerConnection;
import io.floodweir.spring.request.UpgradedConnections;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.reactivestreams.Publisher;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.http.HttpStatus;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.http.server.reactive.ServerHttpResponseDecorator;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.publisher.SignalType;
import reactor.util.context.ContextView;

/** Ends an exchange's tickets with its response. */
final class Completion {
  static final String ATTRIBUTE = Completion.class.getName();

  private final LimitedRequest limited;
  private final ServerWebExchange exchange;
  private final boolean mayHaveCost;
  private final RequestLoad load;
  private final AtomicBoolean ended = new AtomicBoolean();
  private final AtomicBoolean leftFilters = new AtomicBoolean();

  /** Null unless the request asks for an upgrade, and the server is known. */
  private final ServerConnection connection;

  private volatile boolean cutShort;

  /** {@code mayHaveCost} says that a rule may wait for the handler's actual cost. */
  Completion(
      LimitedRequest limited, ServerWebExchange exchange, boolean mayHaveCost, RequestLoad load) {
    this.limited = limited;
    this.exchange = exchange;
    this.mayHaveCost = mayHaveCost;
    this.load = load;
    connection = ReactiveRequests.connectionToUpgrade(exchange.getRequest());
  }

  static int status(ServerWebExchange exchange) {
    try {
      HttpStatusCode status = exchange.getResponse().getStatusCode();
      return status == null ? HttpStatus.OK.value() : status.value();
    } catch (IllegalStateException recycled) {
      // Tomcat takes a response back without waiting for its handler.
      return LimitedRequest.UNKNOWN_STATUS;
    }
  }

  private ServerWebExchange exchangeToPass() {
    return mayHaveCost ? exchange.mutate().response(new WatchedBody()).build() : exchange;
  }

  /** Runs the filters that follow, and ends the tickets however that turns out. */
  Mono<Void> around(WebFilterChain chain, ContextView context) {
    load.requestStarted();
    return endOnFatalError(Mono.defer(() -> chain.filter(exchangeToPass())))
        // Not in doFinally, by when a servlet server may have recycled the request.
        .doOnSuccess(nothing -> endAnswered())
        .doOnError(error -> endOnceAnswered(ExchangeEnd.in(context)))
        // After the handler has been cancelled, so that nothing here can delay or prevent that.
        .doFinally(
            signal -> {
              try {
                if (signal == SignalType.CANCEL) {
                  endCutShort();
                }
              } finally {
                leaveFilters();
              }
            });
  }

  Mono<Void> endOnFatalError(Mono<Void> filters) {
    return Mono.fromDirect(
        FatalErrors.onThrow(
            filters,
            () -> {
              end(HttpStatus.INTERNAL_SERVER_ERROR.value(), false);
              leaveFilters();
            }));
  }

  private void leaveFilters() {
    if (!leftFilters.getAndSet(true)) {
      load.requestEnded();
    }
  }

  private void endAnswered() {
    int status = status(exchange);
    boolean isUnseen =
        status == HttpStatus.SWITCHING_PROTOCOLS.value()
            && connection == null
            && limited.holdsPermits();
    end(status, connection != null && connection.upgraded().getAsBoolean());
    if (isUnseen) {
      throw ServerConnection.unknownUpgrade();
    }
  }

  private void endCutShort() {
    if (!ended.get()) {
      cutShort = true;
      boolean hasStatus = exchange.getResponse().isCommitted();
      end(hasStatus ? status(exchange) : LimitedRequest.UNKNOWN_STATUS, false);
    }
  }

  /** An error has no status until an exception handler, outside all filters, has answered it. */
  private void endOnceAnswered(CompletableFuture<Void> exchangeEnd) {
    ServerHttpResponse response = exchange.getResponse();
    if (response.isCommitted()) {
      endCutShort();
    } else if (exchangeEnd != null && limited.holdsPermits()) {
      // The client may leave before anything is committed.
      exchangeEnd.thenRun(
          () ->
              end(
                  response.isCommitted() ? status(exchange) : LimitedRequest.UNKNOWN_STATUS,
                  false));
    } else {
      response.beforeCommit(() -> Mono.fromRunnable(() -> end(status(exchange), false)));
    }
  }

  private void end(int status, boolean isUpgraded) {
    if (ended.getAndSet(true)) {
      return;
    }
    Object failed = exchange.getAttribute(RateLimitAttributes.AUTHENTICATION_FAILED);
    int counted = LimitedRequest.countedStatus(status, failed);
    Supplier<Object> cost = () -> exchange.getAttribute(RateLimitAttributes.ACTUAL_COST);
    if (isUpgraded && limited.holdsPermits()) {
      UpgradedConnections.onClose(connection, limited.endLater(counted, cost.get()));
    } else if (mayHaveCost && cutShort) {
      limited.endOnceCostIsKnown(counted, cost);
    } else {
      limited.end(counted, cost.get());
    }
  }

  /**
   * Netty completes an exchange whose client has gone as it does any other, but not the stream of
   * its body.
   */
  private final class WatchedBody extends ServerHttpResponseDecorator {
    WatchedBody() {
      super(exchange.getResponse());
    }

    @Override
    public Mono<Void> writeWith(Publisher<? extends DataBuffer> body) {
      return super.writeWith(body instanceof Mono ? body : watch(body));
    }

    @Override
    public Mono<Void> writeAndFlushWith(Publisher<? extends Publisher<? extends DataBuffer>> body) {
      return super.writeAndFlushWith(watch(body));
    }

    private <T> Flux<T> watch(Publisher<T> body) {
      return Flux.from(body)
          .doOnSubscribe(start -> cutShort = true)
          .doOnComplete(() -> cutShort = false);
    }
  }
}
