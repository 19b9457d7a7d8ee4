package io.floodweir.spring.reactive;

import io.floodweir.Identity;
import io.floodweir.Request;
import jakarta.servlet.http.HttpServletRequest;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.Collections;
import java.util.List;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpMethod;
import org.springframework.http.server.reactive.AbstractServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.ClassUtils;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.netty.http.server.HttpServerRequest;

/**
 * Describes a WebFlux request to the rules. The method and path are those that the router will see.
 * The peer and headers are those that the server received, since the forward-header handling of
 * Spring and Reactor Netty replaces the peer with an address that the client may have written.
 */
final class ReactiveRequests {
  private static final boolean HAS_NETTY = has("reactor.netty.http.server.HttpServerRequest");
  private static final boolean HAS_SERVLETS = has("jakarta.servlet.http.HttpServletRequest");

  private ReactiveRequests() {}

  static String path(ServerHttpRequest request) {
    String path = request.getPath().pathWithinApplication().value();
    return path.isEmpty() ? "/" : path;
  }

  static Request describe(ServerHttpRequest request, String path, List<String> headers) {
    Request described =
        new Request(request.getMethod().name(), path).query(request.getURI().getRawQuery());
    Object received = nativeRequest(request);
    if (!(HAS_NETTY && Netty.describe(received, headers, described))
        && !(HAS_SERVLETS && Servlet.describe(received, headers, described))) {
      setPeer(described, request.getRemoteAddress());
      headers.forEach(name -> addHeader(described, name, request));
    }
    if (HttpMethod.OPTIONS.equals(request.getMethod())) {
      addHeader(described, HttpHeaders.ORIGIN, request);
      addHeader(described, HttpHeaders.ACCESS_CONTROL_REQUEST_METHOD, request);
    }
    return described;
  }

  static Mono<Identity> identify(
      ServerWebExchange exchange, List<ReactiveIdentityResolver> resolvers) {
    Identity identity = new Identity();
    Mono<Void> resolved = Mono.empty();
    for (ReactiveIdentityResolver resolver : resolvers) {
      resolved = resolved.then(Mono.defer(() -> resolver.resolve(exchange, identity)));
    }
    return resolved.thenReturn(identity);
  }

  private static Object nativeRequest(ServerHttpRequest request) {
    ServerHttpRequest inner = request;
    while (inner instanceof ServerHttpRequestDecorator decorator) {
      inner = decorator.getDelegate();
    }
    try {
      return inner instanceof AbstractServerHttpRequest server ? server.getNativeRequest() : null;
    } catch (IllegalStateException mockRequest) {
      return null;
    }
  }

  private static void setPeer(Request described, SocketAddress peer) {
    if (peer instanceof InetSocketAddress internet) {
      described.peer(internet.getAddress());
    } else if (peer != null) {
      described.peer("unix");
    }
  }

  private static void addHeader(Request described, String name, ServerHttpRequest request) {
    // Spring 6 and 7 share no method that gives all the values of one header.
    request
        .getHeaders()
        .forEach(
            (given, values) -> {
              if (given.equalsIgnoreCase(name)) {
                addHeader(described, name, values);
              }
            });
  }

  private static void addHeader(Request described, String name, List<String> values) {
    for (String value : values) {
      described.header(name, value);
    }
  }

  private static boolean has(String className) {
    return ClassUtils.isPresent(className, ReactiveRequests.class.getClassLoader());
  }

  private static final class Netty {
    static boolean describe(Object received, List<String> headers, Request described) {
      if (!(received instanceof HttpServerRequest request)) {
        return false;
      }
      setPeer(described, request.connectionRemoteAddress());
      for (int i = 0; i < headers.size(); i++) {
        addHeader(described, headers.get(i), request.requestHeaders().getAll(headers.get(i)));
      }
      return true;
    }
  }

  /** WebFlux on Tomcat. */
  private static final class Servlet {
    static boolean describe(Object received, List<String> headers, Request described) {
      if (!(received instanceof HttpServletRequest request)) {
        return false;
      }
      described.peer(request.getRemoteAddr());
      for (String name : headers) {
        addHeader(described, name, Collections.list(request.getHeaders(name)));
      }
      return true;
    }
  }
}
