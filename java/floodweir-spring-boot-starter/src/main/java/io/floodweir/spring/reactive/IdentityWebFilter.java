package io.floodweir.spring.reactive;

import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;

/** Applies the rules that need an identity, after every other filter. */
final class IdentityWebFilter implements WebFilter {
  @Override
  public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
    Completion completion = exchange.getAttribute(Completion.ATTRIBUTE);
    // After authentication or a wait, the first step is no longer on the handler's stack.
    WebFilterChain handler =
        completion == null ? chain : admitted -> completion.endOnFatalError(chain.filter(admitted));
    SecondStep step = SecondStep.pendingFor(exchange);
    return step == null ? handler.filter(exchange) : step.identify(exchange, handler);
  }
}
