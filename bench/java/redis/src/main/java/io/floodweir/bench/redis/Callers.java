package io.floodweir.bench.redis;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;

/** One timed run of 32 callers, each of which has one call outstanding. */
final class Callers {
  static final int COUNT = 32;

  enum Style {
    /** Each caller is a thread that blocks. */
    THREADS,
    /** Each caller makes its next call when the last one's future completes. */
    FUTURES
  }

  record Result(double perSecond, double allowedShare, double redisMicros) {}

  private final Contender contender;
  private final String[] keys;
  private final LongAdder calls = new LongAdder();
  private final LongAdder allowed = new LongAdder();
  private volatile boolean running = true;

  private Callers(Contender contender, String[] keys) {
    this.contender = contender;
    this.keys = keys;
  }

  static Result run(Redis redis, Contender contender, Style style, String[] keys, long millis) {
    Callers callers = new Callers(contender, keys);
    double cpuBefore = redis.cpuSeconds();
    long started = System.nanoTime();
    CompletableFuture.delayedExecutor(millis, TimeUnit.MILLISECONDS, Runnable::run)
        .execute(() -> callers.running = false);
    Stream.generate(() -> callers.start(style))
        .limit(COUNT)
        .toList()
        .forEach(caller -> caller.orTimeout(20, TimeUnit.SECONDS).join());
    double seconds = (System.nanoTime() - started) / 1e9;
    double calls = callers.calls.doubleValue();
    return new Result(
        calls / seconds,
        callers.allowed.doubleValue() / calls,
        (redis.cpuSeconds() - cpuBefore) * 1e6 / calls);
  }

  private CompletableFuture<Void> start(Style style) {
    if (style == Style.THREADS) {
      return CompletableFuture.runAsync(this::block, task -> new Thread(task).start());
    }
    CompletableFuture<Void> done = new CompletableFuture<>();
    new Thread(() -> chain(done)).start();
    return done;
  }

  private void block() {
    while (running) {
      count(contender.blocking().test(anyKey()));
    }
  }

  private void chain(CompletableFuture<Void> done) {
    while (running) {
      CompletableFuture<Boolean> answer = contender.async().apply(anyKey());
      if (!answer.isDone() || answer.isCompletedExceptionally()) {
        answer
            .thenAccept(
                passed -> {
                  count(passed);
                  chain(done);
                })
            .exceptionally(
                failure -> {
                  done.completeExceptionally(failure);
                  return null;
                });
        return;
      }
      count(answer.join());
    }
    done.complete(null);
  }

  private String anyKey() {
    return keys[ThreadLocalRandom.current().nextInt(keys.length)];
  }

  private void count(boolean passed) {
    calls.increment();
    if (passed) {
      allowed.increment();
    }
  }
}
