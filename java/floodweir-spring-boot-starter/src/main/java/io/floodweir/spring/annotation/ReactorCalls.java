package io.floodweir.spring.annotation;

import io.floodweir.Call;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import org.aopalliance.intercept.MethodInvocation;
import org.reactivestreams.Publisher;
import reactor.core.Exceptions;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Limited methods that return Reactor's types: each subscription is charged, and then runs it. */
final class ReactorCalls {
  private ReactorCalls() {}

  static boolean mayBlock() {
    return !Schedulers.isInNonBlockingThread();
  }

  // These return Object, so that the caller links without Reactor.
  static Object mono(Rules rules, LimitedMethod method, Call call, MethodInvocation invocation) {
    return verdict(rules, method, call).flatMap(v -> Mono.from(run(method, v, invocation)));
  }

  static Object flux(Rules rules, LimitedMethod method, Call call, MethodInvocation invocation) {
    return verdict(rules, method, call).flatMapMany(v -> Flux.from(run(method, v, invocation)));
  }

  private static Mono<Verdict> verdict(Rules rules, LimitedMethod method, Call call) {
    return Mono.defer(
        () -> {
          Ticket ticket = rules.acquire(method.limiter, call);
          if (ticket.isDone()) {
            return Mono.just(ticket.verdict());
          }
          // Leaves the threads that deliver verdicts, for one as free to block as the subscriber's.
          return Mono.fromFuture(ticket.future())
              .publishOn(mayBlock() ? Schedulers.boundedElastic() : Schedulers.parallel());
        });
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
