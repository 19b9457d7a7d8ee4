package io.floodweir.bench.engine;

import java.util.List;

/** A limiter behind a call that returns what its caller reads, which is 0 for a refusal. */
interface Decider {
  long decide(String key);

  /** The sum for a batch. A limiter with no call for that takes the keys in turn. */
  default long decideAll(List<String> keys) {
    long sum = 0;
    for (String key : keys) {
      sum += decide(key);
    }
    return sum;
  }

  /** A limiter that is timed by its call for a batch. */
  interface Batched extends Decider {
    @Override
    long decideAll(List<String> keys);

    @Override
    default long decide(String key) {
      return decideAll(List.of(key));
    }
  }
}
