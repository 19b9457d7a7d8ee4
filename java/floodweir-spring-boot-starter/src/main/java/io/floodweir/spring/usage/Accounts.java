package io.floodweir.spring.usage;

import io.floodweir.Account;
import io.floodweir.Identity;
import io.floodweir.Rules;
import java.util.Optional;

/** Shared by the two web stacks. Not for applications. */
public final class Accounts {
  private Accounts() {}

  /**
   * The caller's account, unless the rule has no key for them alone. An unknown rule is an error.
   */
  public static Optional<Account> of(Rules rules, String rule, Identity caller) {
    try {
      return Optional.of(rules.account(rule, caller));
    } catch (IllegalArgumentException e) {
      if (rules.describe().rules().stream().anyMatch(known -> known.name().equals(rule))) {
        return Optional.empty();
      }
      throw e;
    }
  }
}
