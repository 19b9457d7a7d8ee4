package io.floodweir.spring.annotation;

import io.floodweir.Call;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.KotlinDetector;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Asks the limiter before a limited method runs, and waits in the way its return type allows. */
final class RateLimitedInterceptor implements MethodInterceptor {
  static final String WOULD_BLOCK =
      ": the call would block an event loop, waiting for Redis or in a leaky bucket's queue."
          + " Return Mono, Flux or CompletionStage from the method.";

  private static final String EXECUTOR = "applicationTaskExecutor";
  private static final boolean REACTOR =
      ClassUtils.isPresent(
          "reactor.core.publisher.Mono", RateLimitedInterceptor.class.getClassLoader());

  private final Supplier<LimitedMethods> methods;
  private final Supplier<Rules> rules;
  private final Supplier<Executor> executor;

  // An advisor is made before other beans can be post-processed, so it fetches its own late.
  RateLimitedInterceptor(BeanFactory beans) {
    methods = SingletonSupplier.of(() -> beans.getBean(LimitedMethods.class));
    rules = SingletonSupplier.of(() -> beans.getBean(Rules.class));
    executor =
        SingletonSupplier.of(
            () ->
                beans.containsBean(EXECUTOR)
                    ? beans.getBean(EXECUTOR, Executor.class)
                    : ForkJoinPool.commonPool());
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    LimitedMethod method =
        methods.get().get(invocation.getMethod(), invocation.getThis().getClass());
    return switch (method.returns) {
      case PLAIN -> plain(method, invocation);
      case STAGE -> stage(method, invocation);
      case MONO -> ReactorCalls.mono(rules.get(), method, invocation);
      case FLUX -> ReactorCalls.flux(rules.get(), method, invocation);
    };
  }

  private static Call callFor(LimitedMethod method, MethodInvocation invocation) {
    return method.callFor(invocation, method.readsIp() ? CurrentRequest.of(invocation) : null);
  }

  private Object plain(LimitedMethod method, MethodInvocation invocation) throws Throwable {
    Ticket ticket = await(method, callFor(method, invocation));
    if (!ticket.isOpen()) {
      return method.answer(ticket.verdict(), invocation);
    }
    if (ticket.holdsPermits() && KotlinDetector.isSuspendingFunction(invocation.getMethod())) {
      ticket.refund();
      throw new IllegalStateException(
          method.place
              + ": a `concurrent` limit cannot tell when a suspend function ends."
              + " Return Mono or CompletableFuture from the method.");
    }
    Outcome outcome = new Outcome(ticket, CurrentRequest.of(invocation), invocation);
    try {
      Object result = method.answer(ticket.verdict(), invocation);
      outcome.accept(result, null);
      return result;
    } catch (Throwable e) {
      outcome.accept(null, e);
      throw e;
    }
  }

  /** Returns a ticket that has its verdict. */
  private Ticket await(LimitedMethod method, Call call) {
    boolean mayBlock = !REACTOR || ReactorCalls.mayBlock();
    Ticket ticket =
        rules.get().acquire(method.limiter, mayBlock ? call : call.maxWait(Duration.ZERO));
    if (!mayBlock && !ticket.isDone()) {
      ticket.close();
      throw new IllegalStateException(method.place + WOULD_BLOCK);
    }
    try {
      ticket.await();
      return ticket;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CancellationException(
          method.place + ": interrupted while waiting for its reservation");
    }
  }

  private Object stage(LimitedMethod method, MethodInvocation invocation) {
    Ticket ticket = rules.get().acquire(method.limiter, callFor(method, invocation));
    CompletionStage<?> work =
        ticket.isDone()
            ? runNow(method, ticket, invocation)
            : runInTurn(method, ticket, invocation);
    if (!ticket.isOpen()) {
      return work;
    }
    Outcome outcome = new Outcome(ticket, CurrentRequest.of(invocation), invocation);
    if (work == null) {
      outcome.accept(null, null);
      return null;
    }
    // The caller's future ends after the ticket, so that its next call finds the permit free.
    CompletableFuture<Object> result = new CompletableFuture<>();
    if (work instanceof Future<?> future) {
      cancelWith(result, future);
    }
    work.whenComplete(
        (value, error) -> {
          outcome.accept(value, error);
          complete(result, value, error);
        });
    return result;
  }

  private static void complete(CompletableFuture<Object> result, Object value, Throwable error) {
    if (error == null) {
      result.complete(value);
    } else {
      result.completeExceptionally(error);
    }
  }

  private static CompletionStage<?> runNow(
      LimitedMethod method, Ticket ticket, MethodInvocation invocation) {
    try {
      return (CompletionStage<?>) method.answer(ticket.verdict(), invocation);
    } catch (Throwable e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  private CompletionStage<?> runInTurn(
      LimitedMethod method, Ticket ticket, MethodInvocation invocation) {
    CompletableFuture<Verdict> turn = ticket.future();
    CompletableFuture<Object> result = new CompletableFuture<>();
    cancelWith(result, turn);
    // The method may be slow to return, so it must not run on the threads that deliver verdicts.
    turn.thenComposeAsync(verdict -> start(method, verdict, invocation, result), executor.get())
        .whenComplete((value, error) -> complete(result, value, error));
    return result;
  }

  private static CompletionStage<Object> start(
      LimitedMethod method,
      Verdict verdict,
      MethodInvocation invocation,
      CompletableFuture<?> result) {
    if (result.isDone()) {
      // The caller gave up while this waited for a thread, and its permits have returned.
      return CompletableFuture.completedFuture(null);
    }
    try {
      CompletionStage<?> work = (CompletionStage<?>) method.answerLater(verdict, invocation);
      if (work instanceof Future<?> future) {
        cancelWith(result, future);
      }
      return work == null ? CompletableFuture.completedFuture(null) : work.thenApply(v -> v);
    } catch (Throwable e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  // Also when the caller gives up by orTimeout() or complete(). A finished step ignores it.
  private static void cancelWith(CompletableFuture<?> result, Future<?> step) {
    result.whenComplete((value, error) -> step.cancel(false));
  }
}
