package io.floodweir.spring.reactive;

import io.floodweir.Identity;
import io.floodweir.Needs;
import io.floodweir.Request;
import io.floodweir.spring.identity.Passwords;
import io.floodweir.spring.request.Received;
import io.floodweir.spring.request.ServerConnection;
import java.util.List;
import org.springframework.http.HttpHeaders;
import org.springframework.http.server.reactive.AbstractServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/**
 * Describes a WebFlux request to the rules. The method and path are those that the router will see.
 */
final class ReactiveRequests {
  private ReactiveRequests() {}

  static String path(ServerHttpRequest request) {
    String path = request.getPath().pathWithinApplication().value();
    return path.isEmpty() ? "/" : path;
  }

  static Request describe(
      ServerHttpRequest request, String path, Needs needs, Passwords passwords) {
    String method = request.getMethod().name();
    String authorization = request.getHeaders().getFirst(HttpHeaders.AUTHORIZATION);
    Request described =
        new Request(method, path)
            .query(request.getURI().getRawQuery())
            .hasPassword(passwords.areIn(method, path, authorization));
    if (!Received.describe(nativeRequest(request), needs.headers(method), described)) {
      Received.setPeer(described, request.getRemoteAddress());
      // Spring 6 and 7 share no method that gives all the values of one header.
      request
          .getHeaders()
          .forEach((name, values) -> values.forEach(value -> described.header(name, value)));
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

  /** The connection of a request that asks for an upgrade, or else null. */
  static ServerConnection connectionToUpgrade(ServerHttpRequest request) {
    String upgrade = request.getHeaders().getFirst(HttpHeaders.UPGRADE);
    return ServerConnection.mayUpgrade(request.getMethod().name(), upgrade)
        ? ServerConnection.of(nativeRequest(request))
        : null;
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
}
