package io.floodweir.spring.annotation;

import io.floodweir.Verdict;
import io.floodweir.spring.reactive.ReactiveRefusals;
import java.util.function.Supplier;
import org.springframework.core.Ordered;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.reactive.DispatchExceptionHandler;
import org.springframework.web.reactive.HandlerAdapter;
import org.springframework.web.reactive.HandlerResult;
import org.springframework.web.reactive.result.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;

/**
 * Runs the WebFlux handlers whose catch-all comes even before {@link RefusalAdvice}, such as one in
 * the controller itself, and keeps refusals from it.
 */
record RefusalAdapter(
    Supplier<RequestMappingHandlerAdapter> adapter,
    ExceptionHandlers handlers,
    ReactiveRefusals refusals)
    implements HandlerAdapter, Ordered {

  @Override
  public boolean supports(Object handler) {
    return handler instanceof HandlerMethod && handlers.haveCatchAllFor(handler);
  }

  @Override
  public Mono<HandlerResult> handle(ServerWebExchange exchange, Object handler) {
    HandlerErrors errors = new HandlerErrors(adapter.get(), (HandlerMethod) handler);
    return errors
        .invokeUnhandled(exchange)
        .map(this::withRefusalsFirst)
        .onErrorResume(error -> refusalsFirst(errors::handle).handleError(exchange, error));
  }

  /** For the errors of a result that comes later. */
  private HandlerResult withRefusalsFirst(HandlerResult result) {
    DispatchExceptionHandler own = result.getExceptionHandler();
    return own == null ? result : result.setExceptionHandler(refusalsFirst(own));
  }

  private DispatchExceptionHandler refusalsFirst(DispatchExceptionHandler others) {
    return (exchange, error) -> {
      Verdict verdict = RefusalResponses.refusalIn(error);
      return verdict == null || exchange.getResponse().isCommitted()
          ? others.handleError(exchange, error)
          : refusals.refuse(exchange, verdict).then(Mono.empty());
    };
  }

  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }
}
