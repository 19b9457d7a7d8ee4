package io.floodweir.spring.servlet;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.util.List;
import java.util.function.Supplier;
import org.springframework.web.cors.CorsConfigurationSource;
import org.springframework.web.servlet.HandlerExecutionChain;
import org.springframework.web.servlet.HandlerInterceptor;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.util.ServletRequestPathUtils;

/** CORS by {@code addCorsMappings} or {@code @CrossOrigin}, which MVC puts in an interceptor. */
record MvcCorsPolicy(Supplier<List<HandlerMapping>> mappings) implements CorsPolicy {
  @Override
  public void apply(HttpServletRequest request, HttpServletResponse response)
      throws ServletException {
    try {
      ServletRequestPathUtils.parseAndCache(request);
      for (HandlerMapping mapping : mappings.get()) {
        HandlerExecutionChain route = mapping.getHandler(request);
        if (route != null) {
          for (HandlerInterceptor interceptor : route.getInterceptorList()) {
            if (interceptor instanceof CorsConfigurationSource) {
              interceptor.preHandle(request, response, route.getHandler());
            }
          }
          return;
        }
      }
    } catch (Exception e) {
      throw new ServletException(e);
    }
  }
}
