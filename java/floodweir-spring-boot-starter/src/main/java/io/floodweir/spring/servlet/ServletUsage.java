package io.floodweir.spring.servlet;

import io.floodweir.Account;
import io.floodweir.KeyState;
import io.floodweir.Rules;
import io.floodweir.spring.usage.Accounts;
import jakarta.servlet.http.HttpServletRequest;
import java.util.List;
import java.util.Optional;

/**
 * A bean that tells a controller what its caller has used. It knows the caller as the filter does,
 * from Spring Security and the {@link ServletIdentityResolver} beans.
 */
public final class ServletUsage {
  private final Rules rules;
  private final List<ServletIdentityResolver> resolvers;

  /** The resolvers run in this order. */
  public ServletUsage(Rules rules, List<ServletIdentityResolver> resolvers) {
    this.rules = rules;
    this.resolvers = List.copyOf(resolvers);
  }

  /** The caller's usage of a rule, unless they have no {@link #account}. Charges nothing. */
  public Optional<KeyState> of(String rule, HttpServletRequest request) {
    return account(rule, request).map(account -> rules.usage(rule, account).join());
  }

  /**
   * The caller's account, as for {@link Rules#grant}. There is none unless the caller alone fills
   * the rule's key, as a user or a tenant does.
   *
   * @throws IllegalArgumentException if there is no such rule
   */
  public Optional<Account> account(String rule, HttpServletRequest request) {
    return Accounts.of(rules, rule, ServletRequests.identify(request, resolvers));
  }
}
