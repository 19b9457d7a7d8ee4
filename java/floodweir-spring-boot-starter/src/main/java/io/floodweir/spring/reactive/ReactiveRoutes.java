package io.floodweir.spring.reactive;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.http.server.reactive.ServerHttpResponseDecorator;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.ServerWebExchangeDecorator;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/** Asks WebFlux's handler mappings ahead of the dispatcher, since the rules run before it. */
record ReactiveRoutes(Supplier<List<HandlerMapping>> mappings) {
  private static final Log LOG = LogFactory.getLog(ReactiveRoutes.class);

  /** The template of the handler that the exchange will reach, if there is one. */
  Mono<String> find(ServerWebExchange exchange) {
    ServerWebExchange trial = new Trial(exchange);
    return Flux.fromIterable(mappings.get())
        .concatMap(mapping -> mapping.getHandler(trial))
        .next()
        .mapNotNull(
            handler -> trial.getAttributes().get(HandlerMapping.BEST_MATCHING_PATTERN_ATTRIBUTE))
        .map(Object::toString)
        // The dispatcher meets the same error, and answers it with a status such as 405.
        .doOnError(e -> LOG.debug("A request has no route", e))
        .onErrorComplete();
  }

  /** Keeps the attributes and the CORS answer that a lookup writes from the real exchange. */
  private static final class Trial extends ServerWebExchangeDecorator {
    private final Map<String, Object> attributes;
    private final HttpHeaders headers = new HttpHeaders();

    Trial(ServerWebExchange exchange) {
      super(exchange);
      attributes = new ConcurrentHashMap<>(exchange.getAttributes());
    }

    @Override
    public Map<String, Object> getAttributes() {
      return attributes;
    }

    @Override
    public ServerHttpResponse getResponse() {
      return new ServerHttpResponseDecorator(super.getResponse()) {
        @Override
        public HttpHeaders getHeaders() {
          return headers;
        }

        @Override
        public boolean setStatusCode(HttpStatusCode status) {
          return false;
        }
      };
    }
  }
}
