package io.floodweir;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.TimeUnit;

/** Where futures complete, so that users' stages never hold up the Redis thread or the timer. */
final class Async {
  /** Not the common pool, which an application may fill. Its threads end when they are idle. */
  static final Executor POOL =
      new ForkJoinPool(
          Math.max(2, Runtime.getRuntime().availableProcessors()), Worker::new, null, true);

  private Async() {}

  /** Completing it early takes it off the timer. */
  static CompletableFuture<byte[]> timer(long nanos) {
    return new CompletableFuture<byte[]>().completeOnTimeout(null, nanos, TimeUnit.NANOSECONDS);
  }

  private static final class Worker extends ForkJoinWorkerThread {
    Worker(ForkJoinPool pool) {
      super(pool);
      setName("floodweir-async");
      setContextClassLoader(Async.class.getClassLoader());
    }
  }
}
