package io.floodweir.spring.reactive;

import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** Knows which requests post a password to a login. */
@FunctionalInterface
interface Logins {
  Mono<Boolean> includes(ServerWebExchange exchange);
}
