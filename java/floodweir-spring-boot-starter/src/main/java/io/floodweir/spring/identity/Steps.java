package io.floodweir.spring.identity;

import org.springframework.core.env.Environment;

/** Whether the caller is identified before all rules, or between two steps. */
public final class Steps {
  /** The property that asks for one step. */
  public static final String IDENTIFY_FIRST = "floodweir.spring.identify-first";

  private Steps() {}

  /** Refuses one step, in which Spring Security's users would all look anonymous. */
  public static void requireTwo(Environment environment) {
    if (environment.getProperty(IDENTIFY_FIRST, Boolean.class, false)) {
      throw new IllegalStateException(
          IDENTIFY_FIRST + " would apply rules before Spring Security knows the user; remove it");
    }
  }
}
