package io.floodweir.spring.request;

import org.reactivestreams.Publisher;

/**
 * Reactor throws an error such as {@link StackOverflowError} or {@link NoClassDefFoundError} up the
 * stack in place of a signal, so that no {@code doFinally} or {@code using} sees the call end.
 */
public final class FatalErrors {
  private FatalErrors() {}

  /** Runs {@code end} if subscribing to {@code source} throws. */
  public static <T> Publisher<T> onThrow(Publisher<T> source, Runnable end) {
    return subscriber -> {
      try {
        source.subscribe(subscriber);
      } catch (Throwable fatal) {
        end.run();
        throw fatal;
      }
    };
  }
}
