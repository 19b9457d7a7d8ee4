package io.floodweir.spring.reactive;

import io.floodweir.Identity;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/**
 * A bean that says who is calling. It runs after Spring Security and the application's filters, and
 * only for a request that matches a rule which needs an identity. Several run in their order.
 */
@FunctionalInterface
public interface ReactiveIdentityResolver {
  /**
   * Adds to the identity, or changes it, and then completes. Set only what has been verified: an
   * API key taken straight from a header would give every made-up key a limit of its own.
   */
  Mono<Void> resolve(ServerWebExchange exchange, Identity identity);
}
