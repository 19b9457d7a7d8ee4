package io.floodweir.spring.annotation;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.context.ApplicationContext;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.method.ControllerAdviceBean;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.method.annotation.ExceptionHandlerMethodResolver;

/** Tells which {@code @ExceptionHandler} Spring would give a {@link RateLimitedException} to. */
final class ExceptionHandlers {
  private final Supplier<List<ControllerAdviceBean>> advices;
  private final Map<Class<?>, Boolean> hasCatchAll = new ConcurrentHashMap<>();

  ExceptionHandlers(ApplicationContext context) {
    advices = SingletonSupplier.of(() -> ControllerAdviceBean.findAnnotatedBeans(context));
  }

  /** Whether a refusal from this handler would go to a method that catches more than refusals. */
  boolean haveCatchAllFor(Object handler) {
    Class<?> type = handler instanceof HandlerMethod method ? method.getBeanType() : Object.class;
    return hasCatchAll.computeIfAbsent(
        type, controller -> choose(controller).filter(method -> !namesRefusal(method)).isPresent());
  }

  private Optional<Method> choose(Class<?> controller) {
    Stream<Class<?>> advised =
        advices.get().stream()
            .filter(advice -> advice.isApplicableToBeanType(controller))
            .map(ControllerAdviceBean::getBeanType);
    return Stream.concat(Stream.of(controller), advised)
        .flatMap(type -> handlerIn(type).stream())
        .findFirst();
  }

  /** The class's own method for a refusal. */
  static Optional<Method> handlerIn(Class<?> type) {
    return Optional.ofNullable(type)
        .map(
            known ->
                new ExceptionHandlerMethodResolver(known)
                    .resolveMethodByExceptionType(RateLimitedException.class));
  }

  static boolean namesRefusal(Method method) {
    Class<?>[] listed =
        AnnotatedElementUtils.findMergedAnnotation(method, ExceptionHandler.class).value();
    return List.of(listed.length > 0 ? listed : method.getParameterTypes())
        .contains(RateLimitedException.class);
  }
}
