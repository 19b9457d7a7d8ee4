package io.floodweir.spring.annotation;

import io.floodweir.Call;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import io.floodweir.spring.request.FatalErrors;
import io.floodweir.spring.request.LimitedRequest;
import java.util.concurrent.CancellationException;
import java.util.function.Function;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInvocation;
import org.reactivestreams.Publisher;
import reactor.core.Exceptions;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;
import reactor.util.context.ContextView;

/** Limited methods that return Reactor's types: each subscription is charged, and then runs it. */
final class ReactorCalls {
  private ReactorCalls() {}

  static boolean mayBlock() {
    return !Schedulers.isInNonBlockingThread();
  }

  // These return Object, so that the caller links without Reactor. Their `using` releases a permit
  // that came just as the subscriber cancelled, so that the method never ran.
  static Object mono(Rules rules, LimitedMethod method, MethodInvocation invocation) {
    Function<ContextView, Outcome> charge = charge(rules, method, invocation);
    return Mono.deferContextual(
        context ->
            Mono.using(
                () -> charge.apply(context),
                outcome ->
                    verdict(outcome.ticket())
                        .flatMap(verdict -> mono(() -> run(method, verdict, invocation), outcome)),
                outcome -> outcome.ticket().release()));
  }

  static Object flux(Rules rules, LimitedMethod method, MethodInvocation invocation) {
    Function<ContextView, Outcome> charge = charge(rules, method, invocation);
    return Flux.deferContextual(
        context ->
            Flux.using(
                () -> charge.apply(context),
                outcome ->
                    verdict(outcome.ticket())
                        .flatMapMany(
                            verdict -> flux(() -> run(method, verdict, invocation), outcome)),
                outcome -> outcome.ticket().release()));
  }

  private static Mono<?> mono(Supplier<Publisher<?>> work, Outcome outcome) {
    return !outcome.ticket().isOpen()
        ? Mono.from(work.get())
        : Mono.fromDirect(guarded(work, outcome))
            .doOnSuccess(result -> outcome.accept(result, null))
            .doOnError(error -> outcome.accept(null, error))
            .doOnCancel(() -> outcome.accept(null, new CancellationException()));
  }

  private static Flux<?> flux(Supplier<Publisher<?>> work, Outcome outcome) {
    return !outcome.ticket().isOpen()
        ? Flux.from(work.get())
        : Flux.from(guarded(work, outcome))
            .doOnComplete(() -> outcome.accept(null, null))
            .doOnError(error -> outcome.accept(null, error))
            .doOnCancel(() -> outcome.accept(null, new CancellationException()));
  }

  private static Publisher<Object> guarded(Supplier<Publisher<?>> work, Outcome outcome) {
    return FatalErrors.onThrow(
        subscriber -> work.get().subscribe(subscriber), outcome.ticket()::release);
  }

  /** How to charge one subscription. */
  private static Function<ContextView, Outcome> charge(
      Rules rules, LimitedMethod method, MethodInvocation invocation) {
    LimitedRequest callers = CurrentRequest.of(invocation);
    // Expressions run on the caller's thread, unless only the subscriber knows the client.
    Call early = method.readsIp() && callers == null ? null : method.callFor(invocation, callers);
    return context -> {
      LimitedRequest request = context.getOrDefault(LimitedRequest.ATTRIBUTE, callers);
      Call call = early == null ? method.callFor(invocation, request) : early;
      return new Outcome(rules.acquire(method.limiter, call), request, invocation);
    };
  }

  private static Mono<Verdict> verdict(Ticket ticket) {
    // Leaves the threads that deliver verdicts, for one as free to block as the subscriber's.
    return ticket.isDone()
        ? Mono.just(ticket.verdict())
        : Mono.fromFuture(ticket.future())
            .publishOn(mayBlock() ? Schedulers.boundedElastic() : Schedulers.parallel());
  }

  private static Publisher<?> run(
      LimitedMethod method, Verdict verdict, MethodInvocation invocation) {
    try {
      Object result = method.answerLater(verdict, invocation);
      return result == null ? Mono.empty() : (Publisher<?>) result;
    } catch (Throwable e) {
      Exceptions.throwIfJvmFatal(e);
      return Mono.error(e);
    }
  }
}
