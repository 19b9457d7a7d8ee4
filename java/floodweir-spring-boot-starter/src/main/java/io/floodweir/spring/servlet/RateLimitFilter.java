package io.floodweir.spring.servlet;

import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.request.LimitedRequest;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/**
 * Begins a request's ticket just before Spring Security, and ends it with the response. It is
 * registered for the first dispatch alone, so a forward, an error page or an asynchronous handler
 * is not charged again.
 */
final class RateLimitFilter implements Filter {
  private final Rules rules;
  private final ServletRequests requests;
  private final SecondStep.Setup setup;
  private final boolean identityFollows;

  /** With {@code identityFollows}, rules that need an identity wait for {@link IdentityFilter}. */
  RateLimitFilter(
      Rules rules, ServletRequests requests, SecondStep.Setup setup, boolean identityFollows) {
    this.rules = rules;
    this.requests = requests;
    this.setup = setup;
    this.identityFollows = identityFollows;
  }

  @Override
  public void doFilter(ServletRequest anyRequest, ServletResponse anyResponse, FilterChain chain)
      throws IOException, ServletException {
    HttpServletRequest request = (HttpServletRequest) anyRequest;
    HttpServletResponse response = (HttpServletResponse) anyResponse;
    Request described = requests.describe(request);
    Ticket ticket = begin(described, request);
    if (ticket.needsIdentity() && requests.mayHavePassword(request)) {
      ticket.foundPassword();
    }
    LimitedRequest limited = new LimitedRequest(ticket, rules, described, request::getAttribute);
    request.setAttribute(LimitedRequest.ATTRIBUTE, limited);
    HttpServletRequest passed = new WithClientAddress(request, limited);
    if (!setup.gate().admits(ticket, passed, response)) {
      return;
    }
    boolean mayHaveCost = ticket.isOpen() && !rules.needs().attrs().isEmpty();
    boolean mayHoldPermits = ticket.holdsPermits() || ticket.needsIdentity();
    Completion completion =
        new Completion(limited, passed, response, mayHaveCost, mayHoldPermits, setup.gate().load());
    boolean returned = false;
    try {
      if (ticket.needsIdentity()) {
        new SecondStep(setup, ticket, described, completion.request, completion.response)
            .watch(chain);
      } else {
        chain.doFilter(completion.request, completion.response);
      }
      returned = true;
    } finally {
      completion.afterFilters(returned);
    }
  }

  private Ticket begin(Request described, HttpServletRequest request) {
    // Even if no rule needs an identity, as a verified caller's request is no preflight.
    if (identityFollows) {
      return rules.begin(described);
    }
    return rules.needs().identity()
        ? rules.check(described, ServletRequests.identify(request, setup.resolvers()))
        : rules.check(described);
  }

  /**
   * Works out the client's address only if it is asked for, as that costs as much as the rules do.
   */
  private static final class WithClientAddress extends HttpServletRequestWrapper {
    private final LimitedRequest limited;

    WithClientAddress(HttpServletRequest request, LimitedRequest limited) {
      super(request);
      this.limited = limited;
    }

    @Override
    public Object getAttribute(String name) {
      return RateLimitAttributes.CLIENT_ADDRESS.equals(name)
          ? limited.clientAddress()
          : super.getAttribute(name);
    }
  }
}
