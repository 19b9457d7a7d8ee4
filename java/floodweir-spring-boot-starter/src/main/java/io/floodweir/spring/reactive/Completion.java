package io.floodweir.spring.reactive;

import io.floodweir.spring.RateLimitAttributes;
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
  private final LimitedRequest limited;
  private final ServerWebExchange exchange;
  private final boolean mayHaveCost;
  private final AtomicBoolean ended = new AtomicBoolean();

  /** Null unless the request asks for an upgrade. */
  private final ServerConnection connection;

  private volatile boolean cutShort;

  /** {@code mayHaveCost} says that a rule may wait for the handler's actual cost. */
  Completion(LimitedRequest limited, ServerWebExchange exchange, boolean mayHaveCost) {
    this.limited = limited;
    this.exchange = exchange;
    this.mayHaveCost = mayHaveCost;
    connection = ReactiveRequests.connectionToUpgrade(exchange.getRequest());
  }

  static int status(ServerWebExchange exchange) {
    HttpStatusCode status = exchange.getResponse().getStatusCode();
    return status == null ? HttpStatus.OK.value() : status.value();
  }

  private ServerWebExchange exchangeToPass() {
    return mayHaveCost ? exchange.mutate().response(new WatchedBody()).build() : exchange;
  }

  /** Runs the filters that follow, and ends the tickets however that turns out. */
  Mono<Void> around(WebFilterChain chain, ContextView context) {
    return Mono.defer(() -> chain.filter(exchangeToPass()))
        // Not in doFinally, by when a servlet server may have recycled the request.
        .doOnSuccess(nothing -> end(status(exchange), isUpgraded()))
        .doOnError(error -> endOnceAnswered(ExchangeEnd.in(context)))
        // After the handler has been cancelled, so that nothing here can delay or prevent that.
        .doFinally(
            signal -> {
              if (signal == SignalType.CANCEL) {
                endCutShort();
              }
            });
  }

  private boolean isUpgraded() {
    return connection != null && connection.upgraded().getAsBoolean();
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
