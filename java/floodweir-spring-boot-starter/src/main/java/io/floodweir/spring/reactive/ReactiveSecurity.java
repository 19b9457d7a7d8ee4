package io.floodweir.spring.reactive;

import io.floodweir.Identity;
import io.floodweir.spring.identity.Principals;
import java.security.Principal;
import java.util.List;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.core.Ordered;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.ReactiveSecurityContextHolder;
import org.springframework.security.core.context.SecurityContext;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** All that the WebFlux filters learn from Spring Security. */
final class ReactiveSecurity
    implements ReactiveIdentityResolver, Logins, CorsPolicy, Ordered, SmartInitializingSingleton {
  private final ObjectProvider<SecurityWebFilterChain> chainBeans;
  private final Principals principals;
  private volatile List<SecurityWebFilterChain> chains = List.of();

  ReactiveSecurity(ObjectProvider<SecurityWebFilterChain> chainBeans, Principals principals) {
    this.chainBeans = chainBeans;
    this.principals = principals;
  }

  @Override
  public void afterSingletonsInstantiated() {
    chains = chainBeans.orderedStream().toList();
  }

  @Override
  public Mono<Principal> caller() {
    return ReactiveSecurityContextHolder.getContext()
        .mapNotNull(SecurityContext::getAuthentication)
        .filter(Principals::isSignedIn)
        .cast(Principal.class);
  }

  @Override
  public Object holder(ContextView context) {
    return context.getOrDefault(SecurityContext.class, null);
  }

  @Override
  public boolean isLoginOf(Principal caller, String username) {
    // Security's own manager keeps the stored password, and its user may have another name.
    return (username != null && username.strip().equalsIgnoreCase(caller.getName()))
        || (caller instanceof Authentication login
            && login.getPrincipal() instanceof UserDetails user
            && user.getPassword() != null
            && user.getPassword().equals(login.getCredentials()));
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
