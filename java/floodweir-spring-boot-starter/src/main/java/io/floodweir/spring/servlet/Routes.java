package io.floodweir.spring.servlet;

import jakarta.servlet.http.HttpServletRequest;

/** Finds a request's {@code route}. Apart from its implementation, as Spring MVC may be absent. */
interface Routes {
  /** The template of the handler that the request will reach, or null. */
  String find(HttpServletRequest request);
}
