package io.floodweir.spring.annotation;

import java.util.concurrent.atomic.AtomicBoolean;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.SessionAttributes;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.HandlerResult;
import org.springframework.web.reactive.result.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.ServerWebExchangeDecorator;
import org.springframework.web.server.WebSession;
import reactor.core.publisher.Mono;

/**
 * Separates calling a WebFlux handler from calling its {@code @ExceptionHandler}, which Spring does
 * in one step with no hook between. A proxy would not do, as controllers may be final.
 *
 * <p>The adapter asks a handler for its controller twice: at once, for the model and the binders,
 * and after an error, for the exception handlers. One of those times, it is given {@link StandIn}.
 */
record HandlerErrors(RequestMappingHandlerAdapter adapter, HandlerMethod handler) {

  /** Calls the handler, and signals its error in place of handling it. */
  Mono<HandlerResult> invokeUnhandled(ServerWebExchange exchange) {
    Switchable switchable = new Switchable(handler, handler);
    Mono<HandlerResult> invocation = adapter.handle(exchange, switchable);
    switchable.standsIn = true;
    return invocation.flatMap(
        result -> {
          switchable.standsIn = false;
          return result.getReturnValue() instanceof Caught caught
              ? Mono.error(caught.error())
              : Mono.just(result);
        });
  }

  /** Gives an error to the exception handler that Spring would have chosen. */
  Mono<HandlerResult> handle(ServerWebExchange exchange, Throwable error) {
    // Bound to no controller, so that the handler can never run a second time.
    Switchable switchable =
        new Switchable(new HandlerMethod(new StandIn(), handler.getMethod()), handler);
    switchable.standsIn = true;
    Mono<HandlerResult> handling = adapter.handle(new FailsOnce(exchange, error), switchable);
    switchable.standsIn = false;
    return handling;
  }

  private record Caught(Throwable error) {}

  /**
   * Catches every error. Its session attribute has the adapter ask for the session first of all.
   */
  @SessionAttributes("floodweir")
  static final class StandIn {
    @ExceptionHandler
    Object caught(Throwable error) {
      return new Caught(error);
    }
  }

  private static final class Switchable extends HandlerMethod {
    private final HandlerMethod real;
    volatile boolean standsIn;

    Switchable(HandlerMethod invoked, HandlerMethod real) {
      super(invoked);
      this.real = real;
    }

    @Override
    public Object getBean() {
      return standsIn ? new StandIn() : real.getBean();
    }

    @Override
    public Class<?> getBeanType() {
      return standsIn ? StandIn.class : real.getBeanType();
    }
  }

  /** Raises the error before any of the application's code runs. */
  private static final class FailsOnce extends ServerWebExchangeDecorator {
    private final AtomicBoolean hasFailed = new AtomicBoolean();
    private final Throwable error;

    FailsOnce(ServerWebExchange exchange, Throwable error) {
      super(exchange);
      this.error = error;
    }

    @Override
    public Mono<WebSession> getSession() {
      return hasFailed.getAndSet(true) ? super.getSession() : Mono.error(error);
    }
  }
}
