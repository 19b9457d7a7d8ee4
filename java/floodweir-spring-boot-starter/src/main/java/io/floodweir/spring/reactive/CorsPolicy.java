package io.floodweir.spring.reactive;

import org.springframework.web.cors.reactive.CorsWebFilter;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** One of the places where an application sets up CORS, none of which a refused request reaches. */
@FunctionalInterface
interface CorsPolicy {
  /** Adds the CORS headers that the request would have got there. */
  Mono<Void> apply(ServerWebExchange exchange);

  /** Runs the CORS filters among {@code filters}, and nothing behind them. */
  static Mono<Void> runFilters(Flux<? extends WebFilter> filters, ServerWebExchange exchange) {
    return filters
        .ofType(CorsWebFilter.class)
        .concatMap(filter -> filter.filter(exchange, same -> Mono.empty()))
        .then();
  }
}
