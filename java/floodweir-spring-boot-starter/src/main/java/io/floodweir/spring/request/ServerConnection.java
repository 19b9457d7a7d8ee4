package io.floodweir.spring.request;

import io.netty.channel.Channel;
import io.undertow.server.HttpServerExchange;
import java.lang.reflect.Field;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.apache.catalina.connector.RequestFacade;
import org.apache.coyote.AbstractProcessor;
import org.apache.coyote.http11.Http11Processor;
import org.apache.tomcat.util.net.SocketWrapperBase;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.server.HttpStream;
import org.eclipse.jetty.server.TunnelSupport;
import org.springframework.util.ReflectionUtils;
import reactor.netty.Connection;
import reactor.netty.channel.ChannelOperations;
import reactor.netty.http.websocket.WebsocketInbound;

/**
 * What a server knows of the connection under a request, and neither the servlet API nor WebFlux
 * tells. Each server has a class of its own, as the others may be absent.
 *
 * @param upgraded whether the request has switched protocols. Ask before the server recycles it.
 * @param open whether the connection is open, at any time
 * @param afterResponse runs a task when the server is done with the request. Only Jetty has one.
 */
public record ServerConnection(
    BooleanSupplier upgraded, BooleanSupplier open, Consumer<Runnable> afterResponse) {
  private static final boolean TOMCAT = Received.has("org.apache.catalina.connector.RequestFacade");

  /** That of a server's own request. Null if the server is unknown. */
  public static ServerConnection of(Object received) {
    if (received == null) {
      return null;
    }
    Object request = Received.SERVLETS ? Received.Servlet.unwrap(received) : received;
    ServerConnection found = TOMCAT ? Tomcat.of(request) : null;
    if (found == null && Received.NETTY) {
      found = Netty.of(request);
    }
    if (found == null && Received.JETTY) {
      found = Jetty.of(Received.Jetty.unwrap(request));
    }
    if (found == null && Received.UNDERTOW) {
      found = Undertow.of(Received.UndertowServlet.unwrap(request));
    }
    return found;
  }

  /** Whether a request asks for a session, such as a WebSocket. HTTP/2 does that by CONNECT. */
  public static boolean mayUpgrade(String method, String upgradeHeader) {
    return upgradeHeader != null || method.equals("CONNECT");
  }

  /** Fails a session that would outlive its permits. */
  public static IllegalStateException unknownUpgrade() {
    return new IllegalStateException(
        "A `concurrent` limit covers this upgrade, but Floodweir cannot tell when the connection"
            + " closes: it does not know this server or this version of it, or a filter has"
            + " replaced the request. Exclude the path from that rule.");
  }

  /** Tomcat has no public way from a request to its socket. Without these fields it is unknown. */
  private static final class Tomcat {
    private static final Field REQUEST = field(RequestFacade.class, "request");
    private static final Field PROCESSOR = field(org.apache.coyote.Request.class, "hook");
    private static final Field SOCKET = field(AbstractProcessor.class, "socketWrapper");

    static ServerConnection of(Object received) {
      if (received instanceof RequestFacade
          && read(REQUEST, received) instanceof org.apache.catalina.connector.Request request
          && read(PROCESSOR, request.getCoyoteRequest()) instanceof AbstractProcessor processor
          && read(SOCKET, processor) instanceof SocketWrapperBase<?> socket) {
        return new ServerConnection(
            () -> processor instanceof Http11Processor http && http.getUpgradeToken() != null,
            () -> !socket.isClosed(),
            null);
      }
      return null;
    }

    private static Field field(Class<?> type, String name) {
      Field field = ReflectionUtils.findField(type, name);
      return field != null && field.trySetAccessible() ? field : null;
    }

    private static Object read(Field field, Object owner) {
      return field == null ? null : ReflectionUtils.getField(field, owner);
    }
  }

  private static final class Netty {
    static ServerConnection of(Object received) {
      if (!(received instanceof Connection connection)) {
        return null;
      }
      Channel channel = connection.channel();
      return new ServerConnection(
          () -> ChannelOperations.get(channel) instanceof WebsocketInbound,
          channel::isActive,
          null);
    }
  }

  private static final class Jetty {
    static ServerConnection of(Object received) {
      if (!(received instanceof org.eclipse.jetty.server.Request request)) {
        return null;
      }
      // In HTTP/2 a session is one stream of the connection.
      TunnelSupport tunnel = request.getTunnelSupport();
      EndPoint socket =
          tunnel == null
              ? request.getConnectionMetaData().getConnection().getEndPoint()
              : tunnel.getEndPoint();
      return new ServerConnection(
          () -> request.getAttribute(HttpStream.UPGRADE_CONNECTION_ATTRIBUTE) != null,
          socket::isOpen,
          task ->
              org.eclipse.jetty.server.Request.addCompletionListener(
                  request, failure -> task.run()));
    }
  }

  private static final class Undertow {
    static ServerConnection of(Object received) {
      return received instanceof HttpServerExchange exchange
          ? new ServerConnection(exchange::isUpgrade, exchange.getConnection()::isOpen, null)
          : null;
    }
  }
}
