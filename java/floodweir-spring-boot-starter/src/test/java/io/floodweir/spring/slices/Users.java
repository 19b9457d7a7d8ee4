package io.floodweir.spring.slices;

import io.floodweir.Identity;
import io.floodweir.spring.reactive.ReactiveIdentityResolver;
import io.floodweir.spring.servlet.ServletIdentityResolver;
import jakarta.servlet.http.HttpServletRequest;
import org.springframework.stereotype.Component;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/** Not nested in {@link Shop}, so that only a scan finds it. */
@Component
class Users implements ServletIdentityResolver, ReactiveIdentityResolver {
  @Override
  public void resolve(HttpServletRequest request, Identity identity) {
    identity.user(request.getHeader("User"));
  }

  @Override
  public Mono<Void> resolve(ServerWebExchange exchange, Identity identity) {
    identity.user(exchange.getRequest().getHeaders().getFirst("User"));
    return Mono.empty();
  }
}
