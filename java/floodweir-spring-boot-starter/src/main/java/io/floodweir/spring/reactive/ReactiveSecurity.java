package io.floodweir.spring.reactive;

import static io.floodweir.spring.RateLimitAttributes.AUTHENTICATION_FAILED;

import io.floodweir.Identity;
import io.floodweir.spring.identity.Principals;
import java.util.ArrayList;
import java.util.List;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.core.Ordered;
import org.springframework.security.core.context.ReactiveSecurityContextHolder;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.authentication.AuthenticationWebFilter;
import org.springframework.security.web.server.authentication.ServerAuthenticationFailureHandler;
import org.springframework.security.web.server.authentication.ServerFormLoginAuthenticationConverter;
import org.springframework.security.web.server.util.matcher.ServerWebExchangeMatcher;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** All that the WebFlux filters learn from Spring Security. */
final class ReactiveSecurity
    implements ReactiveIdentityResolver, Logins, CorsPolicy, Ordered, SmartInitializingSingleton {
  private final ObjectProvider<SecurityWebFilterChain> chainBeans;
  private final Principals principals;
  private volatile List<SecurityWebFilterChain> chains = List.of();
  private volatile List<ServerWebExchangeMatcher> logins = List.of();

  ReactiveSecurity(ObjectProvider<SecurityWebFilterChain> chainBeans, Principals principals) {
    this.chainBeans = chainBeans;
    this.principals = principals;
  }

  @Override
  public void afterSingletonsInstantiated() {
    chains = chainBeans.orderedStream().toList();
    List<ServerWebExchangeMatcher> found = new ArrayList<>();
    for (WebFilter filter :
        Flux.fromIterable(chains).concatMap(SecurityWebFilterChain::getWebFilters).toIterable()) {
      if (filter instanceof AuthenticationWebFilter login) {
        // The filter has setters for these three, but no getters.
        DirectFieldAccessor fields = new DirectFieldAccessor(login);
        markFailures(
            login,
            (ServerAuthenticationFailureHandler)
                fields.getPropertyValue("authenticationFailureHandler"));
        if (fields.getPropertyValue("authenticationConverter")
            instanceof ServerFormLoginAuthenticationConverter) {
          found.add(
              (ServerWebExchangeMatcher) fields.getPropertyValue("requiresAuthenticationMatcher"));
        }
      }
    }
    logins = found;
  }

  /** Reactive Security publishes no events. */
  private static void markFailures(
      AuthenticationWebFilter login, ServerAuthenticationFailureHandler handler) {
    login.setAuthenticationFailureHandler(
        (filtered, failure) -> {
          filtered.getExchange().getAttributes().put(AUTHENTICATION_FAILED, true);
          return handler.onAuthenticationFailure(filtered, failure);
        });
  }

  @Override
  public Mono<Boolean> includes(ServerWebExchange exchange) {
    return Flux.fromIterable(logins)
        .concatMap(login -> login.matches(exchange))
        .any(ServerWebExchangeMatcher.MatchResult::isMatch);
  }

  @Override
  public Mono<Void> resolve(ServerWebExchange exchange, Identity identity) {
    return ReactiveSecurityContextHolder.getContext()
        .doOnNext(context -> principals.describe(context.getAuthentication(), identity))
        .then();
  }

  @Override
  public Mono<Void> apply(ServerWebExchange exchange) {
    return Flux.fromIterable(chains)
        .filterWhen(chain -> chain.matches(exchange))
        .next()
        .flatMap(chain -> CorsPolicy.runFilters(chain.getWebFilters(), exchange));
  }

  /** First, so that the application's resolvers can change what it finds. */
  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }
}
