package io.floodweir.spring.servlet;

import io.floodweir.Verdict;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.StringJoiner;
import org.springframework.http.HttpHeaders;
import org.springframework.web.cors.CorsUtils;

/** Answers a refused request, so that a browser on another origin can read the answer too. */
public final class ServletRefusals {
  private final ServletRefusalHandler handler;
  private final List<CorsPolicy> corsPolicies;

  ServletRefusals(ServletRefusalHandler handler, List<CorsPolicy> corsPolicies) {
    this.handler = handler;
    this.corsPolicies = corsPolicies;
  }

  /** Sets the status, the verdict's headers and those of CORS, and calls the handler. */
  public void refuse(HttpServletRequest request, HttpServletResponse response, Verdict verdict)
      throws IOException {
    if (request.getHeader(HttpHeaders.ORIGIN) != null && !CorsUtils.isPreFlightRequest(request)) {
      applyCors(request, response, verdict);
    }
    // CORS has answered already if the origin is forbidden.
    if (!response.isCommitted()) {
      response.setStatus(verdict.status());
      verdict.headers(response, HttpServletResponse::setHeader);
      handler.handle(request, response, verdict);
    }
  }

  private void applyCors(HttpServletRequest request, HttpServletResponse response, Verdict verdict)
      throws IOException {
    for (CorsPolicy policy : corsPolicies) {
      if (!allowsOrigin(response) && !response.isCommitted()) {
        try {
          policy.apply(request, response);
        } catch (ServletException | IllegalArgumentException noRoute) {
          // A request that cannot be routed has no CORS policy, and is refused all the same.
        }
      }
    }
    if (allowsOrigin(response)) {
      StringJoiner names = new StringJoiner(", ");
      verdict.headers((name, value) -> names.add(name));
      response.addHeader(HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS, names.toString());
    }
  }

  private static boolean allowsOrigin(HttpServletResponse response) {
    return response.containsHeader(HttpHeaders.ACCESS_CONTROL_ALLOW_ORIGIN);
  }
}
