package io.floodweir.bench.engine;

import java.util.SplittableRandom;

/**
 * Endless calls. Each key is a new {@code String}, as one that has just arrived in a request is.
 */
final class Calls {
  /** The keys, end to end, so that reading the next one misses no cache. */
  private final String text;

  private final int[] starts;
  private int next;

  Calls(Shape shape, int keys) {
    SplittableRandom random = new SplittableRandom(1);
    StringBuilder all = new StringBuilder();
    starts = new int[Math.max(50_000, 2 * keys) + 1];
    for (int call = 1; call < starts.length; call++) {
      starts[call] = all.append(shape.key(shape.draw(random, keys))).length();
    }
    text = all.toString();
  }

  /** The same calls, from where this one of so many threads begins. */
  Calls(Calls shared, int thread, int threads) {
    text = shared.text;
    starts = shared.starts;
    next = (starts.length - 1) / threads * thread;
  }

  String nextKey() {
    int call = next;
    next = call + 2 == starts.length ? 0 : call + 1;
    return text.substring(starts[call], starts[call + 1]);
  }
}
