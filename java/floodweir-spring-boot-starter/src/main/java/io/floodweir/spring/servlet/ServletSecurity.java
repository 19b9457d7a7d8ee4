package io.floodweir.spring.servlet;

import static io.floodweir.spring.RateLimitAttributes.AUTHENTICATION_FAILED;

import io.floodweir.Identity;
import io.floodweir.spring.identity.Principals;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.context.ApplicationListener;
import org.springframework.core.Ordered;
import org.springframework.security.authentication.event.AbstractAuthenticationFailureEvent;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.authentication.AbstractAuthenticationProcessingFilter;
import org.springframework.security.web.authentication.AuthenticationFailureHandler;
import org.springframework.security.web.authentication.UsernamePasswordAuthenticationFilter;
import org.springframework.security.web.util.matcher.RequestMatcher;
import org.springframework.web.context.request.RequestAttributes;
import org.springframework.web.context.request.RequestContextHolder;

/** All that the servlet filters learn from Spring Security. */
final class ServletSecurity
    implements ServletIdentityResolver,
        Logins,
        CorsPolicy,
        Ordered,
        SmartInitializingSingleton,
        ApplicationListener<AbstractAuthenticationFailureEvent> {
  private final ObjectProvider<SecurityFilterChain> chainBeans;
  private final Principals principals;
  private volatile List<SecurityFilterChain> chains = List.of();
  private volatile List<RequestMatcher> logins = List.of();

  ServletSecurity(ObjectProvider<SecurityFilterChain> chainBeans, Principals principals) {
    this.chainBeans = chainBeans;
    this.principals = principals;
  }

  @Override
  public void afterSingletonsInstantiated() {
    chains = chainBeans.orderedStream().toList();
    List<RequestMatcher> found = new ArrayList<>();
    for (SecurityFilterChain chain : chains) {
      for (Filter filter : chain.getFilters()) {
        if (filter instanceof AbstractAuthenticationProcessingFilter login) {
          // A login filter has setters for these two, but no public getters.
          DirectFieldAccessor fields = new DirectFieldAccessor(login);
          markFailures(
              login, (AuthenticationFailureHandler) fields.getPropertyValue("failureHandler"));
          if (takesPassword(login)) {
            found.add(
                (RequestMatcher) fields.getPropertyValue("requiresAuthenticationRequestMatcher"));
          }
        }
      }
    }
    logins = found;
  }

  /** Form login and the application's own login filters do; OAuth 2 and SAML callbacks do not. */
  private static boolean takesPassword(AbstractAuthenticationProcessingFilter login) {
    return login instanceof UsernamePasswordAuthenticationFilter
        || !login.getClass().getName().startsWith("org.springframework.security.");
  }

  /** Events are not enough: an authentication manager that is built by hand publishes none. */
  private static void markFailures(
      AbstractAuthenticationProcessingFilter login, AuthenticationFailureHandler handler) {
    login.setAuthenticationFailureHandler(
        (request, response, failure) -> {
          request.setAttribute(AUTHENTICATION_FAILED, true);
          handler.onAuthenticationFailure(request, response, failure);
        });
  }

  /** Covers failures outside login filters: HTTP Basic, or a controller that checks a password. */
  @Override
  public void onApplicationEvent(AbstractAuthenticationFailureEvent event) {
    RequestAttributes request = RequestContextHolder.getRequestAttributes();
    if (request != null) {
      request.setAttribute(AUTHENTICATION_FAILED, true, RequestAttributes.SCOPE_REQUEST);
    }
  }

  @Override
  public boolean test(HttpServletRequest request) {
    try {
      for (RequestMatcher login : logins) {
        if (login.matches(request)) {
          return true;
        }
      }
      return false;
    } catch (IllegalArgumentException unreadablePath) {
      // Security's firewall has not seen the path yet, and will answer it.
      return true;
    }
  }

  @Override
  public void resolve(HttpServletRequest request, Identity identity) {
    principals.describe(
        request.getUserPrincipal() instanceof Authentication known
            ? known
            : SecurityContextHolder.getContext().getAuthentication(),
        identity);
  }

  @Override
  public void apply(HttpServletRequest request, HttpServletResponse response)
      throws IOException, ServletException {
    for (SecurityFilterChain chain : chains) {
      if (chain.matches(request)) {
        CorsPolicy.runFilters(chain.getFilters(), request, response);
        return;
      }
    }
  }

  /** First, so that the application's resolvers can change what it finds. */
  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }
}
