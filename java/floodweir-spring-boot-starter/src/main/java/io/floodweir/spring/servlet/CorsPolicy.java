package io.floodweir.spring.servlet;

import jakarta.servlet.Filter;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import org.springframework.web.filter.CorsFilter;

/** One of the places where an application sets up CORS, none of which a refused request reaches. */
@FunctionalInterface
interface CorsPolicy {
  /** Adds the CORS headers that the request would have got there. */
  void apply(HttpServletRequest request, HttpServletResponse response)
      throws IOException, ServletException;

  /** Runs the CORS filters among {@code filters}, and nothing behind them. */
  static void runFilters(
      List<? extends Filter> filters, HttpServletRequest request, HttpServletResponse response)
      throws IOException, ServletException {
    for (Filter filter : filters) {
      if (filter instanceof CorsFilter) {
        filter.doFilter(request, response, (sameRequest, sameResponse) -> {});
      }
    }
  }
}
