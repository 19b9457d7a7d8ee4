package io.floodweir.spring.reactive;

import io.floodweir.Request;
import io.floodweir.Ticket;
import java.util.List;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;

/**
 * Applies the rules that need an identity, after every other filter. A request that never gets here
 * ends its ticket unidentified, which the engine counts as an attempt from its address.
 */
final class IdentityWebFilter implements WebFilter {
  static final String BEGUN = Begun.class.getName();

  /** What {@link RateLimitWebFilter} hands on. */
  record Begun(Ticket ticket, Request request) {}

  private final List<ReactiveIdentityResolver> resolvers;
  private final Gate gate;

  IdentityWebFilter(List<ReactiveIdentityResolver> resolvers, Gate gate) {
    this.resolvers = resolvers;
    this.gate = gate;
  }

  @Override
  public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
    Begun begun = exchange.getAttribute(BEGUN);
    if (begun == null || !begun.ticket().needsIdentity()) {
      return chain.filter(exchange);
    }
    return ReactiveRequests.identify(exchange, resolvers)
        .flatMap(
            identity ->
                gate.pass(begun.ticket().identify(begun.request(), identity), exchange, chain));
  }
}
