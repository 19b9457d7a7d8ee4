package io.floodweir.spring.servlet;

import io.floodweir.Identity;
import io.floodweir.Needs;
import io.floodweir.Request;
import io.floodweir.Rules;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletRequestWrapper;
import jakarta.servlet.http.HttpServletRequest;
import java.nio.charset.StandardCharsets;
import java.util.Enumeration;
import java.util.List;
import java.util.Objects;
import org.springframework.http.HttpHeaders;
import org.springframework.web.util.UriUtils;

/**
 * Describes a servlet request to the rules. The method and path are those that the router will see.
 * The peer and headers are those that the server received, since Spring's forward-header handling
 * replaces the peer with an address that the client may have written.
 */
final class ServletRequests {
  private ServletRequests() {}

  /** {@code socket} is what a valve saved of the request, or null. */
  static Request describe(HttpServletRequest request, Rules rules, SocketView socket) {
    HttpServletRequest received = unwrap(request);
    String method = request.getMethod();
    String path = path(request);
    Request described =
        new Request(method, path)
            .query(request.getQueryString())
            .peer(socket == null ? received.getRemoteAddr() : socket.peer());

    Needs needs = rules.needs();
    List<String> headers = needs.headers();
    for (int i = 0; i < headers.size(); i++) {
      String name = headers.get(i);
      if (socket != null && name.equalsIgnoreCase(socket.header())) {
        socket.values().forEach(value -> described.header(name, value));
      } else {
        addHeader(described, name, received);
      }
    }
    if (method.equals("OPTIONS")) {
      addHeader(described, HttpHeaders.ORIGIN, received);
      addHeader(described, HttpHeaders.ACCESS_CONTROL_REQUEST_METHOD, received);
    }
    // Asking for a parameter uses up a form's body, so other routes are left alone.
    if (rules.readsForm(method, path)) {
      for (String name : needs.params()) {
        addParameter(described, name, request);
      }
    }
    return described;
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

  private static HttpServletRequest unwrap(HttpServletRequest request) {
    ServletRequest inner = request;
    while (inner instanceof ServletRequestWrapper wrapper) {
      inner = wrapper.getRequest();
    }
    return (HttpServletRequest) inner;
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

  private static void addHeader(Request described, String name, HttpServletRequest request) {
    Enumeration<String> values = request.getHeaders(name);
    while (values != null && values.hasMoreElements()) {
      described.header(name, values.nextElement());
    }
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
