package io.floodweir.spring.reactive;

import io.floodweir.Needs;
import io.floodweir.Rules;

/**
 * Tells whether anything in the rules may depend on how a response ends. Watching for that takes
 * several Reactor operators, which cost more than the decision.
 */
final class EndWatching {
  /** Each reload brings new needs. */
  private record Known(Needs needs, boolean isNeeded) {}

  private final Rules rules;
  private volatile Known known = new Known(null, true);

  EndWatching(Rules rules) {
    this.rules = rules;
  }

  boolean isNeeded() {
    Needs needs = rules.needs();
    Known last = known;
    if (last.needs() != needs) {
      // An identity may bring a custom limit of any kind, and so may a call to a named limiter.
      boolean mayBeAnything = needs.identity() || !rules.describe().limiters().isEmpty();
      last = new Known(needs, mayBeAnything || needs.permits() || needs.inFlight());
      known = last;
    }
    return last.isNeeded();
  }
}
