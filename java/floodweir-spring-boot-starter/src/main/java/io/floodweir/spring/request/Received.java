package io.floodweir.spring.request;

import io.floodweir.Request;
import io.undertow.server.HttpServerExchange;
import io.undertow.servlet.spec.HttpServletRequestImpl;
import jakarta.servlet.ServletRequestWrapper;
import jakarta.servlet.http.HttpServletRequest;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.Enumeration;
import java.util.List;
import org.eclipse.jetty.io.EndPoint;
import org.springframework.context.ApplicationContext;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;
import reactor.netty.Connection;
import reactor.netty.http.server.HttpServerRequest;

/**
 * Gives a request's peer and headers as the server received them. The forward-header handling of
 * Spring and of each server replaces the peer with an address that the client may have written.
 *
 * <p>Each server has a class of its own, as the others may be absent.
 */
public final class Received {
  static final boolean SERVLETS = has("jakarta.servlet.http.HttpServletRequest");
  static final boolean NETTY = has("reactor.netty.http.server.HttpServerRequest");
  static final boolean JETTY = has("org.eclipse.jetty.server.Request");
  static final boolean UNDERTOW = has("io.undertow.server.HttpServerExchange");

  private Received() {}

  /** Readies the application's embedded server, before it takes requests. */
  public static void prepare(ApplicationContext context) {
    Object tomcat = EmbeddedServer.tomcat(context);
    if (tomcat != null) {
      SocketViewValve.install(tomcat);
    }
  }

  /** Adds the peer and these headers of a server's own request. False if the server is unknown. */
  public static boolean describe(Object received, List<String> headers, Request described) {
    return SERVLETS && Servlet.describe(received, headers, described)
        || NETTY && Netty.describe(received, headers, described)
        || UNDERTOW && Undertow.describe(received, headers, described);
  }

  /** Sets the peer, unless the address is null. */
  public static void setPeer(Request described, SocketAddress peer) {
    if (peer instanceof InetSocketAddress internet) {
      described.peer(internet.getAddress());
    } else if (peer != null) {
      described.peer("unix");
    }
  }

  private static void addHeader(Request described, String name, List<String> values) {
    for (int i = 0; values != null && i < values.size(); i++) {
      described.header(name, values.get(i));
    }
  }

  static boolean has(String className) {
    return ClassUtils.isPresent(className, Received.class.getClassLoader());
  }

  static final class Servlet {
    static Object unwrap(Object received) {
      return received instanceof ServletRequestWrapper wrapper
          ? unwrap(wrapper.getRequest())
          : received;
    }

    static boolean describe(Object received, List<String> headers, Request described) {
      if (!(unwrap(received) instanceof HttpServletRequest request)) {
        return false;
      }
      if (UNDERTOW && Undertow.describe(UndertowServlet.unwrap(request), headers, described)) {
        return true;
      }
      SocketView socket = (SocketView) request.getAttribute(SocketView.ATTRIBUTE);
      if (!(JETTY && Jetty.setPeer(request, described))) {
        described.peer(socket == null ? request.getRemoteAddr() : socket.peer());
      }
      for (int i = 0; i < headers.size(); i++) {
        String name = headers.get(i);
        if (socket != null && name.equalsIgnoreCase(socket.header())) {
          addHeader(described, name, socket.values());
        } else if (name.equals("host") && request.getHeader(name) == null) {
          // HTTP/2 has no such header.
          described.header(name, request.getServerName());
        } else {
          Enumeration<String> values = request.getHeaders(name);
          while (values != null && values.hasMoreElements()) {
            described.header(name, values.nextElement());
          }
        }
      }
      return true;
    }
  }

  private static final class Netty {
    static boolean describe(Object received, List<String> headers, Request described) {
      if (!(received instanceof HttpServerRequest request)) {
        return false;
      }
      SocketAddress proxied =
          request instanceof Connection link ? ProxyProtocolPeer.of(link.channel()) : null;
      setPeer(described, proxied == null ? request.connectionRemoteAddress() : proxied);
      for (int i = 0; i < headers.size(); i++) {
        addHeader(described, headers.get(i), request.requestHeaders().getAll(headers.get(i)));
      }
      return true;
    }
  }

  static final class Jetty {
    /** Each version of the servlet API has its own {@code ServletApiRequest}, with this getter. */
    private static final ClassValue<Method> CORE_REQUEST =
        new ClassValue<>() {
          @Override
          protected Method computeValue(Class<?> type) {
            return type.getName().startsWith("org.eclipse.jetty.")
                    && !org.eclipse.jetty.server.Request.class.isAssignableFrom(type)
                ? ClassUtils.getMethod(type, "getRequest")
                : null;
          }
        };

    /** The core request behind one of Jetty's servlet requests, or else the argument. */
    static Object unwrap(Object request) {
      Method getter = CORE_REQUEST.get(request.getClass());
      return getter == null ? request : ReflectionUtils.invokeMethod(getter, request);
    }

    static boolean setPeer(Object request, Request described) {
      if (!(unwrap(request) instanceof org.eclipse.jetty.server.Request core)) {
        return false;
      }
      EndPoint socket = core.getConnectionMetaData().getConnection().getEndPoint();
      Received.setPeer(described, socket.getRemoteSocketAddress());
      return true;
    }
  }

  private static final class Undertow {
    static boolean describe(Object received, List<String> headers, Request described) {
      if (!(received instanceof HttpServerExchange exchange)) {
        return false;
      }
      setPeer(described, exchange.getConnection().getPeerAddress());
      headers.forEach(name -> addHeader(described, name, exchange.getRequestHeaders().get(name)));
      return true;
    }
  }

  /** It goes by name, as Undertow may be there without its servlets. */
  static final class UndertowServlet {
    /** The exchange behind one of Undertow's servlet requests, or else the argument. */
    static Object unwrap(Object received) {
      return received.getClass().getName().equals("io.undertow.servlet.spec.HttpServletRequestImpl")
          ? ((HttpServletRequestImpl) received).getExchange()
          : received;
    }
  }
}
