package io.floodweir.spring.web;

import io.floodweir.Identity;
import io.floodweir.spring.reactive.ReactiveIdentityResolver;
import io.floodweir.spring.servlet.ServletIdentityResolver;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.springframework.context.annotation.Bean;
import reactor.core.publisher.Mono;

/** Stands in for an application that has verified its callers. */
class Identities {
  private static void describe(UnaryOperator<String> header, Identity identity) {
    String roles = header.apply("Test-Roles");
    Stream.of(roles == null ? new String[0] : roles.split(",")).forEach(identity::role);
    identity
        .user(header.apply("Test-User"))
        .apiKey(header.apply("Test-Api-Key"))
        .tenant(header.apply("Test-Tenant"))
        .plan(header.apply("Test-Plan"))
        .attr("tokens", header.apply("Test-Tokens"))
        .attr("billing", header.apply("Test-Billing"))
        .limit("r", header.apply("Test-Limit"));
  }

  @Bean
  ServletIdentityResolver servletIdentities() {
    return (request, identity) -> describe(request::getHeader, identity);
  }

  @Bean
  ReactiveIdentityResolver reactiveIdentities() {
    return (exchange, identity) ->
        Mono.fromRunnable(() -> describe(exchange.getRequest().getHeaders()::getFirst, identity));
  }
}
