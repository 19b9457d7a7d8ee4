package io.floodweir.spring.reactive;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.floodweir.Verdict;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** A bean that answers refused requests, in a house format or with a challenge. */
@FunctionalInterface
public interface ReactiveRefusalHandler {
  /** The default, which writes the RFC 9457 body. */
  ReactiveRefusalHandler PROBLEM_DETAILS =
      (exchange, verdict) -> {
        ServerHttpResponse response = exchange.getResponse();
        byte[] body = verdict.body().getBytes(UTF_8);
        return response.writeWith(Mono.just(response.bufferFactory().wrap(body)));
      };

  /** Writes the answer. The status and headers are already set, and may be changed. */
  Mono<Void> handle(ServerWebExchange exchange, Verdict verdict);
}
