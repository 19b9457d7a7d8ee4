package io.floodweir.spring.servlet;

import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.identity.Credentials;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.FilterConfig;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.function.Predicate;
import org.springframework.http.HttpHeaders;
import org.springframework.util.ClassUtils;

/**
 * Begins a request's ticket just before Spring Security, and ends it with the response. It is
 * registered for the first dispatch alone, so a forward, an error page or an asynchronous handler
 * is not charged again.
 */
final class RateLimitFilter implements Filter {
  private final Rules rules;
  private final Gate gate;
  private final boolean identityFollows;
  private final List<ServletIdentityResolver> resolvers;
  private final Predicate<HttpServletRequest> isLogin;
  private boolean hasSocketView;

  /** With {@code identityFollows}, rules that need an identity wait for {@link IdentityFilter}. */
  RateLimitFilter(
      Rules rules,
      Gate gate,
      boolean identityFollows,
      List<ServletIdentityResolver> resolvers,
      Predicate<HttpServletRequest> isLogin) {
    this.rules = rules;
    this.gate = gate;
    this.identityFollows = identityFollows;
    this.resolvers = resolvers;
    this.isLogin = isLogin;
  }

  @Override
  public void init(FilterConfig config) {
    hasSocketView =
        ClassUtils.isPresent("org.apache.catalina.Valve", getClass().getClassLoader())
            && SocketViewValve.install(config.getServletContext());
  }

  @Override
  public void doFilter(ServletRequest anyRequest, ServletResponse anyResponse, FilterChain chain)
      throws IOException, ServletException {
    HttpServletRequest request = (HttpServletRequest) anyRequest;
    HttpServletResponse response = (HttpServletResponse) anyResponse;
    Ticket ticket = begin(request);
    if (!gate.admits(ticket, request, response)) {
      return;
    }
    gate.load().requestStarted();
    boolean returned = false;
    try {
      chain.doFilter(request, response);
      returned = true;
    } finally {
      if (returned && request.isAsyncStarted()) {
        request.getAsyncContext().addListener(new Completion(ticket, request, response));
      } else {
        end(ticket, request, response, returned);
      }
    }
  }

  private Ticket begin(HttpServletRequest request) {
    SocketView socket =
        hasSocketView ? (SocketView) request.getAttribute(SocketView.ATTRIBUTE) : null;
    Request described = ServletRequests.describe(request, rules, socket);
    if (!rules.needs().identity()) {
      return rules.check(described);
    }
    if (!identityFollows) {
      return rules.check(described, ServletRequests.identify(request, resolvers));
    }
    described.hasPassword(
        Credentials.isPassword(request.getHeader(HttpHeaders.AUTHORIZATION))
            || isLogin.test(request));
    Ticket ticket = rules.begin(described);
    if (ticket.isOpen()) {
      request.setAttribute(IdentityFilter.BEGUN, new IdentityFilter.Begun(ticket, described));
    }
    return ticket;
  }

  private void end(
      Ticket ticket, HttpServletRequest request, HttpServletResponse response, boolean returned) {
    gate.load().requestEnded();
    if (ticket.isOpen()) {
      RateLimitAttributes.end(
          ticket,
          returned ? response.getStatus() : HttpServletResponse.SC_INTERNAL_SERVER_ERROR,
          request.getAttribute(RateLimitAttributes.ACTUAL_COST),
          request.getAttribute(RateLimitAttributes.AUTHENTICATION_FAILED));
    }
  }

  /** Ends an asynchronous request. A timeout or an error is followed by completion too. */
  private final class Completion implements AsyncListener {
    private final Ticket ticket;
    private final HttpServletRequest request;
    private final HttpServletResponse response;

    Completion(Ticket ticket, HttpServletRequest request, HttpServletResponse response) {
      this.ticket = ticket;
      this.request = request;
      this.response = response;
    }

    @Override
    public void onComplete(AsyncEvent event) {
      end(ticket, request, response, true);
    }

    @Override
    public void onStartAsync(AsyncEvent event) {
      event.getAsyncContext().addListener(this);
    }

    @Override
    public void onTimeout(AsyncEvent event) {}

    @Override
    public void onError(AsyncEvent event) {}
  }
}
