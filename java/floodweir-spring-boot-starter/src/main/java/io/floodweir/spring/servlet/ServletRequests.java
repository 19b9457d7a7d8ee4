package io.floodweir.spring.servlet;

import io.floodweir.Identity;
import io.floodweir.Needs;
import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.spring.identity.Passwords;
import io.floodweir.spring.request.Received;
import jakarta.servlet.http.HttpServletRequest;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import org.springframework.http.HttpHeaders;
import org.springframework.web.filter.HiddenHttpMethodFilter;
import org.springframework.web.util.UriUtils;

/**
 * Describes a servlet request to the rules. The method and path are those that the router will see.
 */
final class ServletRequests {
  private static final String METHOD_FIELD = HiddenHttpMethodFilter.DEFAULT_METHOD_PARAM;

  private final Rules rules;
  private final Passwords passwords;
  private final Routes routes;
  private final Supplier<Boolean> readsMethodField;

  /** {@code readsMethodField} says that the application lets a form's field override the method. */
  ServletRequests(
      Rules rules, Passwords passwords, Routes routes, Supplier<Boolean> readsMethodField) {
    this.rules = rules;
    this.passwords = passwords;
    this.routes = routes;
    this.readsMethodField = readsMethodField;
  }

  Request describe(HttpServletRequest request) {
    String method = request.getMethod();
    String path = path(request);
    Request described =
        new Request(method, path)
            .query(request.getQueryString())
            .hasPassword(
                passwords.areIn(method, path, request.getHeader(HttpHeaders.AUTHORIZATION)));
    Needs needs = rules.needs();
    Received.describe(request, needs.headers(method), described);
    if (needs.route()) {
      described.route(routes.find(request));
    }
    // Asking for a parameter uses up a form's body, so other routes are left alone.
    for (String name : needs.params()) {
      if ((!name.equals(METHOD_FIELD) || readsMethodField.get())
          && rules.readsField(method, path, name)) {
        addParameter(described, name, request);
      }
    }
    return described;
  }

  /** See {@link Passwords#mayBeIn}. */
  boolean mayHavePassword(HttpServletRequest request) {
    return passwords.mayBeIn(request.getMethod(), path(request));
  }

  /** Who is calling, or null if nothing is known. */
  static Identity identify(HttpServletRequest request, List<ServletIdentityResolver> resolvers) {
    String user = request.getRemoteUser();
    if (user == null && resolvers.isEmpty()) {
      return null;
    }
    Identity identity = new Identity().user(user);
    for (ServletIdentityResolver resolver : resolvers) {
      resolver.resolve(request, identity);
    }
    return identity;
  }

  private static String path(HttpServletRequest request) {
    String uri = request.getRequestURI();
    String context = request.getContextPath();
    if (uri.startsWith(context)) {
      return uri.length() == context.length() ? "/" : uri.substring(context.length());
    }
    // Tomcat routes //app/login to the context /app.
    String decoded = request.getServletPath() + Objects.toString(request.getPathInfo(), "");
    return UriUtils.encodePath(decoded, StandardCharsets.UTF_8);
  }

  private static void addParameter(Request described, String name, HttpServletRequest request) {
    String[] values;
    try {
      values = request.getParameterValues(name);
    } catch (IllegalStateException unreadableForm) {
      // The request is charged without the field, and the application meets the same error.
      return;
    }
    for (int i = 0; values != null && i < values.length; i++) {
      described.form(name, values[i]);
    }
  }
}
