package io.floodweir.spring;

import io.floodweir.RulesDescription;

/** A bean that may refuse a reload, such as one that removes a limiter that code still names. */
@FunctionalInterface
public interface RulesGuard {
  /** Sees the new rules before they are in force, and throws to keep the old ones. */
  void check(RulesDescription rules);
}
