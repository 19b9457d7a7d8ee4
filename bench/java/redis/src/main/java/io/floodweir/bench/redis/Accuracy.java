package io.floodweir.bench.redis;

import io.floodweir.bench.redis.Node.Rival;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/**
 * How far from its limit a rival ends up when several nodes use one key, as shares of the limit.
 */
record Accuracy(double overAdmitted, double wronglyRefused) {
  private static final int BURST = 1600;

  /** Offers exactly the burst, all of which should pass, and then as much again. */
  static Accuracy measure(List<Node> nodes, Rival rival) {
    // Gateway cannot refill more slowly.
    List<Contender> limiters = nodes.stream().map(node -> node.limiter(rival, 1, BURST)).toList();
    String key = "limit:" + System.nanoTime();
    long started = System.nanoTime();
    long first = offer(limiters, key);
    long admitted = first + offer(limiters, key);
    double refill = Math.ceil((System.nanoTime() - started) / 1e9);
    return new Accuracy(
        Math.max(0, admitted - BURST - refill) / BURST, (double) (BURST - first) / BURST);
  }

  private static long offer(List<Contender> limiters, String key) {
    List<CompletableFuture<Long>> callers =
        IntStream.range(0, Callers.COUNT)
            .mapToObj(caller -> limiters.get(caller % limiters.size()).blocking())
            .map(
                limiter ->
                    CompletableFuture.supplyAsync(
                        () ->
                            IntStream.range(0, BURST / Callers.COUNT)
                                .filter(i -> limiter.test(key))
                                .count(),
                        task -> new Thread(task).start()))
            .toList();
    return callers.stream().mapToLong(CompletableFuture::join).sum();
  }
}
