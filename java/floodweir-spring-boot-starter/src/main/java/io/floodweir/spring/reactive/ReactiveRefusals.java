package io.floodweir.spring.reactive;

import io.floodweir.Verdict;
import java.util.List;
import java.util.StringJoiner;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatusCode;
import org.springframework.web.cors.reactive.CorsUtils;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** Answers a refused request, so that a browser on another origin can read the answer too. */
public final class ReactiveRefusals {
  private final ReactiveRefusalHandler handler;
  private final List<CorsPolicy> corsPolicies;

  ReactiveRefusals(ReactiveRefusalHandler handler, List<CorsPolicy> corsPolicies) {
    this.handler = handler;
    this.corsPolicies = corsPolicies;
  }

  /** Sets the status, the verdict's headers and those of CORS, and calls the handler. */
  public Mono<Void> refuse(ServerWebExchange exchange, Verdict verdict) {
    if (exchange.getRequest().getHeaders().getOrigin() == null
        || CorsUtils.isPreFlightRequest(exchange.getRequest())) {
      return Mono.defer(() -> answer(exchange, verdict));
    }
    return Flux.fromIterable(corsPolicies)
        // A request that cannot be routed has no CORS policy, and is refused all the same.
        .concatMap(policy -> Mono.defer(() -> apply(policy, exchange)).onErrorComplete())
        .then(Mono.fromRunnable(() -> exposeHeaders(exchange, verdict)))
        .then(Mono.defer(() -> answer(exchange, verdict)));
  }

  private static Mono<Void> apply(CorsPolicy policy, ServerWebExchange exchange) {
    return allowsOrigin(exchange) ? Mono.empty() : policy.apply(exchange);
  }

  private static void exposeHeaders(ServerWebExchange exchange, Verdict verdict) {
    if (allowsOrigin(exchange)) {
      StringJoiner names = new StringJoiner(", ");
      verdict.headers((name, value) -> names.add(name));
      exchange
          .getResponse()
          .getHeaders()
          .add(HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS, names.toString());
    }
  }

  private static boolean allowsOrigin(ServerWebExchange exchange) {
    return exchange.getResponse().getHeaders().getAccessControlAllowOrigin() != null;
  }

  private Mono<Void> answer(ServerWebExchange exchange, Verdict verdict) {
    exchange.getResponse().setStatusCode(HttpStatusCode.valueOf(verdict.status()));
    verdict.headers(exchange.getResponse().getHeaders(), HttpHeaders::set);
    return handler.handle(exchange, verdict);
  }
}
