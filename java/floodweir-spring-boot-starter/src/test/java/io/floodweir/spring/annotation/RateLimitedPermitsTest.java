package io.floodweir.spring.annotation;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.spring.request.LimitedRequest;
import io.floodweir.spring.support.Permits;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.reactivestreams.Subscription;
import org.springframework.context.ConfigurableApplicationContext;
import reactor.core.Disposable;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.Context;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class RateLimitedPermitsTest {
  private static ConfigurableApplicationContext context;
  private static Exports exports;
  private static Permits permits;

  @RateLimited("one")
  static class Exports {
    public long plain(Supplier<Long> work) {
      return work.get();
    }

    public CompletableFuture<String> future(CompletableFuture<String> work) {
      return work;
    }

    public Mono<String> mono(Mono<String> work) {
      return work;
    }

    public Flux<String> flux(Flux<String> work) {
      return work;
    }

    public Mono<String> fatalMono() {
      throw new StackOverflowError();
    }

    public Flux<String> fatalFlux() {
      throw new StackOverflowError();
    }

    @RateLimited(name = "one", maxWait = "1h")
    public CompletableFuture<String> futureInTurn(CompletableFuture<String> work) {
      return work;
    }

    @RateLimited(name = "one", maxWait = "1h")
    public Mono<String> monoInTurn(Mono<String> work) {
      return work;
    }
  }

  /** What Kotlin makes of a class with a suspend function. */
  @kotlin.Metadata
  static class Coroutines {
    @RateLimited("one")
    public Object export(kotlin.coroutines.Continuation<String> continuation) {
      throw new AssertionError("it must not run");
    }
  }

  @BeforeAll
  static void start() {
    context =
        Contexts.start(
            "floodweir.limiters.one.limit: concurrent 1", Exports.class, Coroutines.class);
    exports = context.getBean(Exports.class);
    permits = new Permits(context.getBean(Rules.class));
  }

  @AfterEach
  void nothingIsLeft() {
    permits.awaitWaiting(0);
    permits.awaitHeld(0);
  }

  @AfterAll
  static void stop() {
    context.close();
  }

  @Test
  void aPlainMethodHoldsItsPermitUntilItReturnsOrThrows() {
    assertThat(exports.plain(permits::held)).isOne();
    assertThatExceptionOfType(RateLimitedException.class)
        .isThrownBy(() -> exports.plain(() -> exports.plain(() -> 0L)));
    assertThat(permits.held()).isZero();
  }

  @Test
  void aFutureReleasesItsPermitBeforeItsCallerGoesOn() {
    CompletableFuture<String> work = new CompletableFuture<>();
    CompletableFuture<Long> heldAfter = exports.future(work).thenApply(done -> permits.held());
    assertThat(permits.held()).isOne();
    work.complete("done");
    assertThat(heldAfter).isCompletedWithValue(0L);
  }

  @Test
  void cancellingAFutureCancelsItsWorkAndReleasesItsPermit() {
    CompletableFuture<String> work = new CompletableFuture<>();
    exports.future(work).cancel(false);
    assertThat(work).isCancelled();
    assertThat(permits.held()).isZero();
  }

  @Test
  void aPublisherHoldsItsPermitUntilItEndsOrIsCancelled() {
    for (Flux<String> endless :
        List.of(exports.mono(Mono.never()).flux(), exports.flux(Flux.never()))) {
      Disposable subscription = endless.subscribe();
      assertThat(permits.held()).isOne();
      subscription.dispose();
      assertThat(permits.held()).isZero();
      endless.doOnSubscribe(Subscription::cancel).subscribe();
      assertThat(permits.held()).isZero();
    }
    assertThat(exports.mono(Mono.just("a")).repeat(2).count().block()).isEqualTo(3);
    assertThat(exports.flux(Flux.just("a")).repeat(2).count().block()).isEqualTo(3);
    assertThatIllegalStateException()
        .isThrownBy(exports.flux(Flux.error(new IllegalStateException())).retry(2)::blockLast);
  }

  @Test
  void aFatalErrorReleasesThePermit() {
    for (Flux<String> call : List.of(exports.fatalMono().flux(), exports.fatalFlux())) {
      assertThatExceptionOfType(StackOverflowError.class).isThrownBy(call::subscribe);
      assertThat(permits.held()).isZero();
    }
  }

  @Test
  void aSuspendFunctionIsRefusedAndKeepsNoPermit() {
    assertThatIllegalStateException()
        .isThrownBy(() -> context.getBean(Coroutines.class).export(null))
        .withMessageContainingAll("export", "suspend function");
    assertThat(permits.held()).isZero();
  }

  @Test
  void thePermitDoesNotWaitForTheResponse() {
    Request request = new Request("GET", "/");
    Rules rules = permits.rules();
    var limited = new LimitedRequest(rules.check(request), rules, request, name -> null);
    exports
        .mono(Mono.just("a"))
        .contextWrite(Context.of(LimitedRequest.ATTRIBUTE, limited))
        .block();
    assertThat(limited.holdsPermits()).isFalse();
  }

  @Test
  void aCallThatIsCancelledJustAsItsPermitComesKeepsNone() {
    for (int i = 0; i < 50; i++) {
      Disposable holder = exports.monoInTurn(Mono.never()).subscribe();
      permits.awaitHeld(1);
      Disposable subscription = exports.monoInTurn(Mono.never()).subscribe();
      CompletableFuture<String> future = exports.futureInTurn(new CompletableFuture<>());
      holder.dispose();
      LockSupport.parkNanos(i * 4000L);
      subscription.dispose();
      LockSupport.parkNanos(i * 4000L);
      future.cancel(false);
      permits.awaitHeld(0);
    }
  }
}
