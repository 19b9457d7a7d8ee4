package io.floodweir.spring.servlet;

import io.floodweir.Identity;
import io.floodweir.Request;
import io.floodweir.Ticket;
import io.floodweir.spring.RateLimitAttributes;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;

/**
 * Applies the rules that need an identity, after every other filter. A request that never gets here
 * ends its ticket unidentified, which the engine counts as an attempt from its address.
 */
final class IdentityFilter implements Filter {
  static final String BEGUN = Begun.class.getName();

  /** What {@link RateLimitFilter} hands on. */
  record Begun(Ticket ticket, Request request) {}

  private final List<ServletIdentityResolver> resolvers;
  private final Gate gate;

  IdentityFilter(List<ServletIdentityResolver> resolvers, Gate gate) {
    this.resolvers = resolvers;
    this.gate = gate;
  }

  @Override
  public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
      throws IOException, ServletException {
    if (request.getAttribute(BEGUN) instanceof Begun begun
        && begun.ticket().needsIdentity()
        && !isAnswerToLogin(request)
        && !admits(begun, (HttpServletRequest) request, (HttpServletResponse) response)) {
      return;
    }
    chain.doFilter(request, response);
  }

  /** Security may answer a failed login by a forward. That is still an attempt. */
  private static boolean isAnswerToLogin(ServletRequest request) {
    return request.getDispatcherType() == DispatcherType.FORWARD
        && request.getAttribute(RateLimitAttributes.AUTHENTICATION_FAILED) != null;
  }

  private boolean admits(Begun begun, HttpServletRequest request, HttpServletResponse response)
      throws IOException, ServletException {
    Identity identity = ServletRequests.identify(request, resolvers);
    return gate.admits(begun.ticket().identify(begun.request(), identity), request, response);
  }
}
