package io.floodweir.spring.reactive;

import io.floodweir.Account;
import io.floodweir.KeyState;
import io.floodweir.Rules;
import io.floodweir.spring.usage.Accounts;
import java.util.List;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/**
 * A bean that tells a controller what its caller has used. It knows the caller as the filter does,
 * from Spring Security and the {@link ReactiveIdentityResolver} beans.
 */
public final class ReactiveUsage {
  private final Rules rules;
  private final List<ReactiveIdentityResolver> resolvers;

  /** The resolvers run in this order. */
  public ReactiveUsage(Rules rules, List<ReactiveIdentityResolver> resolvers) {
    this.rules = rules;
    this.resolvers = List.copyOf(resolvers);
  }

  /** The caller's usage of a rule, unless they have no {@link #account}. Charges nothing. */
  public Mono<KeyState> of(String rule, ServerWebExchange exchange) {
    return account(rule, exchange).flatMap(account -> Mono.fromFuture(rules.usage(rule, account)));
  }

  /**
   * The caller's account, as for {@link Rules#grant}. It is empty unless the caller alone fills the
   * rule's key, as a user or a tenant does. An unknown rule is an {@link IllegalArgumentException}.
   */
  public Mono<Account> account(String rule, ServerWebExchange exchange) {
    return Mono.defer(() -> ReactiveRequests.identify(exchange, resolvers))
        .flatMap(caller -> Mono.justOrEmpty(Accounts.of(rules, rule, caller)));
  }
}
