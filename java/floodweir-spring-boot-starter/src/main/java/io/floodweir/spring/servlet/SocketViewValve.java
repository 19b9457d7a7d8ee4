package io.floodweir.spring.servlet;

import jakarta.servlet.ServletContext;
import jakarta.servlet.ServletException;
import java.io.IOException;
import java.util.Collections;
import java.util.List;
import org.apache.catalina.Context;
import org.apache.catalina.Globals;
import org.apache.catalina.Pipeline;
import org.apache.catalina.Valve;
import org.apache.catalina.WebResourceRoot;
import org.apache.catalina.connector.Request;
import org.apache.catalina.connector.Response;
import org.apache.catalina.valves.RemoteIpValve;
import org.apache.catalina.valves.ValveBase;
import org.springframework.beans.DirectFieldAccessor;

/**
 * Saves a {@link SocketView} ahead of Tomcat's {@link RemoteIpValve}, which trusts every private
 * range and drops those hops from the header, whatever {@code trusted-proxies} says.
 */
final class SocketViewValve extends ValveBase {
  private final String header;

  private SocketViewValve(String header) {
    super(true);
    this.header = header;
  }

  /** Adds the valve to an embedded Tomcat that needs it, and says whether it did. */
  static boolean install(ServletContext servletContext) {
    if (!(servletContext.getAttribute(Globals.RESOURCES_ATTR) instanceof WebResourceRoot root)) {
      return false;
    }
    Context context = root.getContext();
    // A standalone Tomcat's engine outlives this application, and serves others.
    if (!context.getClass().getName().startsWith("org.springframework.boot.")) {
      return false;
    }
    Pipeline engine = context.getParent().getParent().getPipeline();
    for (Valve valve : engine.getValves()) {
      if (valve instanceof RemoteIpValve remoteIp) {
        SocketViewValve first = new SocketViewValve(remoteIp.getRemoteIpHeader());
        first.setContainer(engine.getContainer());
        first.setNext(engine.getFirst());
        // A pipeline can only be appended to, and Boot 4.2 adds its valve before any of ours.
        new DirectFieldAccessor(engine).setPropertyValue("first", first);
        return true;
      }
    }
    return false;
  }

  @Override
  public void invoke(Request request, Response response) throws IOException, ServletException {
    List<String> values = Collections.list(request.getHeaders(header));
    request.setAttribute(
        SocketView.ATTRIBUTE, new SocketView(request.getRemoteAddr(), header, values));
    getNext().invoke(request, response);
  }
}
