package io.floodweir.spring.servlet;

import io.floodweir.Identity;
import jakarta.servlet.http.HttpServletRequest;

/**
 * A bean that says who is calling. It runs after Spring Security and the application's filters, and
 * only for a request that matches a rule which needs an identity. Several run in their order.
 */
@FunctionalInterface
public interface ServletIdentityResolver {
  /**
   * Adds to the identity, or changes it. Set only what has been verified: an API key taken straight
   * from a header would give every made-up key a limit of its own.
   */
  void resolve(HttpServletRequest request, Identity identity);
}
