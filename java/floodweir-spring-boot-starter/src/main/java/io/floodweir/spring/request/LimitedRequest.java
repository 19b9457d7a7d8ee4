package io.floodweir.spring.request;

import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.spring.RateLimitAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A request that the filter let through: its client, and the tickets that end with its response.
 */
public final class LimitedRequest {
  /** Its name among the request's attributes, and in Reactor's context. */
  public static final String ATTRIBUTE = LimitedRequest.class.getName();

  /** The status that keeps every charge. */
  public static final int UNKNOWN_STATUS = 0;

  private static final int NOT_ENDED = -1;
  private static final int UNAUTHORIZED = 401;

  private final Ticket ticket;
  private final Rules rules;
  private final Request described;
  private final Function<String, Object> attributes;
  private volatile String clientAddress;
  private List<Ticket> calls = List.of();
  private int status = NOT_ENDED;

  /** {@code ticket} is the request's own. */
  public LimitedRequest(
      Ticket ticket, Rules rules, Request described, Function<String, Object> attributes) {
    this.ticket = ticket;
    this.rules = rules;
    this.described = described;
    this.attributes = attributes;
  }

  /** The value of {@link RateLimitAttributes#CLIENT_ADDRESS}. */
  public String clientAddress() {
    if (clientAddress == null) {
      clientAddress = rules.clientAddress(described);
    }
    return clientAddress;
  }

  /** Has a named limiter's ticket ended with the response's status. */
  public synchronized void endWithResponse(Ticket call) {
    if (status == NOT_ENDED) {
      calls = calls.isEmpty() ? new ArrayList<>() : calls;
      calls.add(call);
    } else {
      call.end(status);
    }
  }

  /** Ends a named limiter's ticket with the call's own status, unless authentication has failed. */
  public synchronized void endNow(Ticket call, int callStatus) {
    // A server recycles a request that has ended.
    Object failed =
        status == NOT_ENDED ? attributes.apply(RateLimitAttributes.AUTHENTICATION_FAILED) : null;
    call.end(countedStatus(callStatus, failed));
  }

  /** The status for {@code count-status}, given the attribute for a failed authentication. */
  public static int countedStatus(int status, Object authenticationFailed) {
    return authenticationFailed == null ? status : UNAUTHORIZED;
  }

  /** Whether any of its tickets holds permits. */
  public synchronized boolean holdsPermits() {
    return ticket.holdsPermits()
        || !calls.isEmpty() && calls.stream().anyMatch(Ticket::holdsPermits);
  }

  /** Releases the permits of a request that will have no response. */
  public synchronized void releaseUnlessEnded() {
    if (status == NOT_ENDED) {
      ticket.release();
    }
  }

  /** Ends every ticket. {@code actualCost} is the attribute's value, or null. */
  public void end(int status, Object actualCost) {
    endCalls(status);
    ActualCosts.end(ticket, status, actualCost);
  }

  /** As {@link #end}, but the tickets end only when the result is run. */
  public Runnable endLater(int status, Object actualCost) {
    List<Ticket> taken = takeCalls(status);
    Ticket own = ticket;
    return () -> {
      taken.forEach(call -> call.end(status));
      ActualCosts.end(own, status, actualCost);
    };
  }

  /**
   * As {@link #end}, for a response that was cut short, whose handler may still be counting. The
   * permits return at once.
   */
  public void endOnceCostIsKnown(int status, Supplier<Object> actualCost) {
    endCalls(status);
    ticket.release();
    if (ticket.isOpen()) {
      ActualCosts.endOnceKnown(ticket, status, actualCost);
    }
  }

  private void endCalls(int status) {
    for (Ticket call : takeCalls(status)) {
      call.end(status);
    }
  }

  private synchronized List<Ticket> takeCalls(int status) {
    this.status = status;
    List<Ticket> taken = calls;
    calls = List.of();
    return taken;
  }
}
