package io.floodweir.spring.servlet;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.util.ServletRequestPathUtils;

/** Asks MVC's handler mappings ahead of the dispatcher, since the rules run before it. */
record MvcRoutes(Supplier<List<HandlerMapping>> mappings) implements Routes {
  private static final Log LOG = LogFactory.getLog(MvcRoutes.class);

  @Override
  public String find(HttpServletRequest request) {
    HttpServletRequest trial = new OwnAttributes(request);
    try {
      ServletRequestPathUtils.parseAndCache(trial);
      for (HandlerMapping mapping : mappings.get()) {
        if (mapping.getHandler(trial) != null) {
          Object template = trial.getAttribute(HandlerMapping.BEST_MATCHING_PATTERN_ATTRIBUTE);
          return Objects.toString(template, null);
        }
      }
    } catch (Exception e) {
      // The dispatcher meets the same error, and answers it with a status such as 405.
      LOG.debug("A request has no route", e);
    }
    return null;
  }

  /** Keeps what a lookup writes from the real request. */
  private static final class OwnAttributes extends HttpServletRequestWrapper {
    private final Map<String, Object> written = new HashMap<>();

    OwnAttributes(HttpServletRequest request) {
      super(request);
    }

    @Override
    public Object getAttribute(String name) {
      return written.containsKey(name) ? written.get(name) : super.getAttribute(name);
    }

    @Override
    public void setAttribute(String name, Object value) {
      written.put(name, value);
    }

    @Override
    public void removeAttribute(String name) {
      written.put(name, null);
    }
  }
}
