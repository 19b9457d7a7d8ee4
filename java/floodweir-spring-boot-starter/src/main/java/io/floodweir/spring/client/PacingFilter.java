package io.floodweir.spring.client;

import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.spring.annotation.RateLimitedException;
import java.time.Duration;
import java.util.Objects;
import java.util.function.Function;
import org.springframework.web.reactive.function.client.ClientRequest;
import org.springframework.web.reactive.function.client.ClientResponse;
import org.springframework.web.reactive.function.client.ExchangeFilterFunction;
import org.springframework.web.reactive.function.client.ExchangeFunction;
import reactor.core.publisher.Mono;
import reactor.core.publisher.SignalType;

/**
 * Paces the calls of a {@code WebClient} by a named limiter, and pauses it when the partner answers
 * 429 or 503 with {@code Retry-After}. Immutable.
 *
 * <p>Each subscription waits for up to the limiter's {@code max-wait} without holding a thread, and
 * else fails with {@link RateLimitedException}. It holds any permits until the response's body has
 * been read or cancelled.
 */
public final class PacingFilter implements ExchangeFilterFunction {
  private final Pacing pacing;
  private final Function<ClientRequest, String> keys;

  /**
   * Counts all calls under one key.
   *
   * @throws IllegalArgumentException if {@code limiter} is not one of {@code floodweir.limiters}
   */
  public PacingFilter(Rules rules, String limiter) {
    this(new Pacing(rules, limiter, Pacing.DEFAULT_MAX_PAUSE), request -> "");
  }

  private PacingFilter(Pacing pacing, Function<ClientRequest, String> keys) {
    this.pacing = pacing;
    this.keys = keys;
  }

  /** A copy that counts and pauses each key apart, such as each host or each account. */
  public PacingFilter withKey(Function<ClientRequest, String> key) {
    return new PacingFilter(pacing, Objects.requireNonNull(key, "key"));
  }

  /** A copy that cuts a longer {@code Retry-After} to this. The default is an hour. */
  public PacingFilter withMaxPause(Duration maxPause) {
    return new PacingFilter(pacing.withMaxPause(maxPause), keys);
  }

  @Override
  public Mono<ClientResponse> filter(ClientRequest request, ExchangeFunction next) {
    return Mono.defer(() -> new Exchange(keys.apply(request)).run(request, next));
  }

  private final class Exchange {
    private final String key;
    private final Ticket ticket;
    private volatile boolean isReading;

    Exchange(String key) {
      this.key = key;
      this.ticket = pacing.acquire(key);
    }

    Mono<ClientResponse> run(ClientRequest request, ExchangeFunction next) {
      return Mono.fromFuture(ticket.future())
          .flatMap(
              verdict ->
                  verdict.isAllowed()
                      ? send(request, next)
                      : Mono.error(new RateLimitedException(verdict)))
          .doOnError(error -> ticket.close())
          // For a cancellation that crosses with the verdict.
          .doFinally(
              signal -> {
                if (signal == SignalType.CANCEL) {
                  cancel();
                }
              });
    }

    private Mono<ClientResponse> send(ClientRequest request, ExchangeFunction next) {
      return next.exchange(request)
          .flatMap(
              response ->
                  Mono.fromFuture(
                          pacing.pauseIfAsked(
                              key, response.statusCode(), response.headers().asHttpHeaders()))
                      .thenReturn(held(response)))
          .doOnCancel(this::cancel);
    }

    /** As WebClient does, this gives up a body that nobody has begun to read. */
    private void cancel() {
      if (!isReading) {
        ticket.close();
      }
    }

    private ClientResponse held(ClientResponse response) {
      if (!ticket.isOpen()) {
        return response;
      }
      // Not doFinally, which would release only after the caller's next call had asked.
      Runnable end = () -> ticket.end(response.statusCode().value());
      return response
          .mutate()
          .body(body -> body.doFirst(() -> isReading = true).doOnTerminate(end).doOnCancel(end))
          .build();
    }
  }
}
