package io.floodweir.spring.reactive;

import java.util.concurrent.CompletableFuture;
import org.springframework.http.server.reactive.HttpHandler;
import org.springframework.http.server.reactive.HttpHandlerDecoratorFactory;
import reactor.util.context.ContextView;

/**
 * Tells a filter when its exchange is over, exception handlers included, or its client has gone.
 */
final class ExchangeEnd implements HttpHandlerDecoratorFactory {
  private final EndWatching watching;

  ExchangeEnd(EndWatching watching) {
    this.watching = watching;
  }

  /** Null if no rule needs it, or the handler was built without the application's decorators. */
  static CompletableFuture<Void> in(ContextView context) {
    return context.getOrDefault(ExchangeEnd.class, null);
  }

  @Override
  public HttpHandler apply(HttpHandler handler) {
    return (request, response) -> {
      if (!watching.isNeeded()) {
        return handler.handle(request, response);
      }
      CompletableFuture<Void> end = new CompletableFuture<>();
      Runnable signal = () -> end.complete(null);
      return handler
          .handle(request, response)
          .doOnTerminate(signal)
          .doOnCancel(signal)
          .contextWrite(context -> context.put(ExchangeEnd.class, end));
    };
  }
}
