package io.floodweir.spring.servlet;

import io.floodweir.spring.request.ServerConnection;
import io.floodweir.spring.request.UpgradedConnections;
import jakarta.servlet.ServletRequestEvent;
import jakarta.servlet.ServletRequestListener;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.springframework.http.HttpHeaders;

/** Keeps permits for what follows a request's filters: an error page, or an upgraded connection. */
final class AfterFilters implements ServletRequestListener {
  private static final String ATTRIBUTE = AfterFilters.class.getName();

  /** Runs {@code end} when the call is over, which may be now. */
  static void whenOver(HttpServletRequest request, int status, Runnable end) {
    boolean isError = status >= HttpServletResponse.SC_BAD_REQUEST;
    boolean mayUpgrade =
        ServerConnection.mayUpgrade(request.getMethod(), request.getHeader(HttpHeaders.UPGRADE));
    ServerConnection connection = isError || mayUpgrade ? ServerConnection.of(request) : null;
    if (connection == null) {
      end.run();
      if (status == HttpServletResponse.SC_SWITCHING_PROTOCOLS) {
        throw ServerConnection.unknownUpgrade();
      }
    } else if (connection.upgraded().getAsBoolean()) {
      UpgradedConnections.onClose(connection, end);
    } else if (!isError) {
      end.run();
    } else if (connection.afterResponse() != null) {
      // Jetty calls request listeners after each dispatch, and so before the error page.
      connection.afterResponse().accept(end);
    } else {
      request.setAttribute(ATTRIBUTE, end);
    }
  }

  @Override
  public void requestDestroyed(ServletRequestEvent event) {
    if (event.getServletRequest().getAttribute(ATTRIBUTE) instanceof Runnable end) {
      end.run();
    }
  }
}
