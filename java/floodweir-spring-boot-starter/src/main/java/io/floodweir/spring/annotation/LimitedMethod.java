package io.floodweir.spring.annotation;

import io.floodweir.Anchor;
import io.floodweir.Call;
import io.floodweir.Verdict;
import io.floodweir.spring.request.LimitedRequest;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.time.Duration;
import java.time.ZonedDateTime;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.interceptor.ExposeInvocationInterceptor;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.core.env.PropertyResolver;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.Expression;

/** One method's {@link RateLimited}, checked and parsed once. */
final class LimitedMethod {
  enum Returns {
    PLAIN,
    STAGE,
    MONO,
    FLUX;

    // By name, as Reactor may be absent.
    static Returns of(Class<?> type) {
      return switch (type.getName()) {
        case "reactor.core.publisher.Mono" -> MONO;
        case "reactor.core.publisher.Flux", "org.reactivestreams.Publisher" -> FLUX;
        default -> type == CompletionStage.class || type == CompletableFuture.class ? STAGE : PLAIN;
      };
    }
  }

  final String place;
  final String limiter;
  final Returns returns;
  private final ArgumentExpressions expressions;
  private final Expression key;
  private final Expression cost;
  private final Expression plan;
  private final Expression anchor;
  private final Duration maxWait;
  private final Fallback fallback;

  LimitedMethod(
      RateLimited annotation,
      Method method,
      Class<?> type,
      PropertyResolver properties,
      EvaluationContext shared) {
    place = "@RateLimited on " + type.getName() + "." + method.getName();
    try {
      refuseIfNoProxySeesIt(method);
      limiter = properties.resolveRequiredPlaceholders(annotation.name());
      returns = Returns.of(method.getReturnType());
      expressions = new ArgumentExpressions(method, shared);
      key = expressions.parse(properties.resolveRequiredPlaceholders(annotation.key()));
      cost = expressions.parse(properties.resolveRequiredPlaceholders(annotation.cost()));
      plan = expressions.parse(properties.resolveRequiredPlaceholders(annotation.plan()));
      anchor = expressions.parse(properties.resolveRequiredPlaceholders(annotation.anchor()));
      maxWait = parseWait(properties.resolveRequiredPlaceholders(annotation.maxWait()));
      fallback =
          annotation.fallback().isEmpty()
              ? null
              : Fallback.find(annotation.fallback(), method, type);
    } catch (RuntimeException e) {
      throw new IllegalStateException(place + ": " + e.getMessage(), e);
    }
  }

  private static void refuseIfNoProxySeesIt(Method method) {
    int unseen = method.getModifiers() & (Modifier.PRIVATE | Modifier.STATIC | Modifier.FINAL);
    if (unseen != 0) {
      throw new IllegalArgumentException(
          "a " + Modifier.toString(unseen) + " method cannot be limited, as no proxy sees it.");
    }
  }

  private static Duration parseWait(String text) {
    Duration wait = text.isBlank() ? null : DurationStyle.detectAndParse(text.strip());
    if (wait != null && wait.isNegative()) {
      throw new IllegalArgumentException("maxWait must not be negative.");
    }
    return wait;
  }

  boolean readsIp() {
    return expressions.readsIp();
  }

  /** {@code request} may be null, unless the method {@link #readsIp()}. */
  Call callFor(MethodInvocation invocation, LimitedRequest request) {
    if (readsIp() && request == null) {
      throw new IllegalStateException(
          place + ": #ip is not known, as this call is not part of an HTTP request");
    }
    String ip = request == null ? null : request.clientAddress();
    EvaluationContext context =
        expressions.contextOf(invocation.getThis(), invocation.getArguments(), ip);
    Call call = new Call(text(key, context)).refundable(false);
    if (cost != null) {
      call.cost(wholeCost(cost.getValue(context, Number.class)));
    }
    if (plan != null) {
      call.plan(text(plan, context));
    }
    if (anchor != null) {
      call.anchor(billingDate(anchor.getValue(context)));
    }
    return maxWait == null ? call : call.maxWait(maxWait);
  }

  // Not toString(): an object without its own would be a new key on every call.
  private static String text(Expression expression, EvaluationContext context) {
    String text = expression == null ? null : expression.getValue(context, String.class);
    return text == null ? "" : text;
  }

  // Not Spring's conversion, which writes dates in the locale's own way.
  private static String billingDate(Object value) {
    return Objects.toString(value instanceof ZonedDateTime time ? Anchor.of(time) : value, null);
  }

  // Rounds up, so that a fraction is not free.
  private long wholeCost(Number value) {
    if (value == null || !(value.doubleValue() >= 0)) {
      throw new IllegalArgumentException(place + ": the cost must be 0 or more, not " + value);
    }
    return (long) Math.ceil(value.doubleValue());
  }

  /** Runs the method if it was allowed, and else its fallback. */
  Object answer(Verdict verdict, MethodInvocation invocation) throws Throwable {
    if (verdict.isAllowed()) {
      return invocation.proceed();
    }
    RateLimitedException refusal = new RateLimitedException(verdict);
    if (fallback == null) {
      throw refusal;
    }
    return fallback.invoke(invocation.getThis(), invocation.getArguments(), refusal);
  }

  /** As {@link #answer}, once the proxy has returned: on any thread, any number of times. */
  Object answerLater(Verdict verdict, MethodInvocation invocation) throws Throwable {
    if (!verdict.isAllowed()) {
      return answer(verdict, invocation);
    }
    // Aspects further in, such as Resilience4j's, look for the invocation on their own thread.
    return ExposeInvocationInterceptor.INSTANCE.invoke(
        ((ProxyMethodInvocation) invocation).invocableClone());
  }
}
