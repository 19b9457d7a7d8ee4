package io.floodweir.spring;

import io.floodweir.Ticket;

/** Attributes of a request or exchange, which a handler sets and the filter reads afterwards. */
public final class RateLimitAttributes {
  /** A {@link Number}: what the request really cost, for rules whose cost is {@code attr:NAME}. */
  public static final String ACTUAL_COST = "io.floodweir.actual-cost";

  /**
   * Any value makes the response count as 401 for {@code count-status}. It is set for you when
   * Spring Security fails to authenticate the request.
   */
  public static final String AUTHENTICATION_FAILED = "io.floodweir.authentication-failed";

  private RateLimitAttributes() {}

  /** Ends a ticket by the response's status and the values of the two attributes. */
  public static void end(
      Ticket ticket, int status, Object actualCost, Object authenticationFailed) {
    int counted = authenticationFailed == null ? status : 401;
    if (actualCost instanceof Number cost && cost.longValue() >= 0) {
      ticket.end(counted, cost.longValue());
    } else {
      ticket.end(counted);
    }
  }
}
