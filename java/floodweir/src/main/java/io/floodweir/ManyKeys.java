package io.floodweir;

import java.util.List;
import java.util.Objects;

/** The calls of {@link Limiter#checkMany(List)} and its kin, which cross in one frame. */
final class ManyKeys {
  /** Each is a string or bytes. They are in an array, as no caller's code may run in a frame. */
  private final Object[] keys;

  /** Null if each costs 1. */
  private final long[] costs;

  ManyKeys(Object[] keys) {
    this.keys = Objects.requireNonNull(keys, "keys");
    this.costs = null;
  }

  ManyKeys(Object[] keys, long[] costs) {
    this.keys = Objects.requireNonNull(keys, "keys");
    this.costs = Objects.requireNonNull(costs, "costs");
    if (keys.length != costs.length) {
      throw new IllegalArgumentException(
          "There are %d keys, but %d costs".formatted(keys.length, costs.length));
    }
  }

  boolean[] tryAcquire(Handle limiter) {
    boolean[] allowed = new boolean[keys.length];
    try (Frame frame = limiter.enter()) {
      Native.tryAcquireMany(limiter.address, putInto(frame, Long.BYTES).address(), keys.length);
      for (int i = 0; i < allowed.length; i++) {
        allowed[i] = frame.word(i) != 0;
      }
    }
    return allowed;
  }

  List<Decision> check(Handle limiter) {
    Decision[] decisions = new Decision[keys.length];
    try (Frame frame = limiter.enter()) {
      Native.checkMany(limiter.address, putInto(frame, LocalDecision.BYTES).address(), keys.length);
      for (int i = 0; i < decisions.length; i++) {
        int at = Frame.START + i * LocalDecision.BYTES;
        decisions[i] = new LocalDecision(limiter, frame.buffer(), at);
      }
    }
    return List.of(decisions);
  }

  private Frame putInto(Frame frame, long answerBytes) {
    frame.skip(keys.length * answerBytes).put(costs != null);
    for (int i = 0; i < keys.length; i++) {
      if (keys[i] instanceof String text) {
        frame.put(text);
      } else if (keys[i] != null) {
        frame.put((byte[]) keys[i]);
      } else {
        throw new NullPointerException("The key at index " + i + " is null");
      }
      if (costs != null) {
        frame.put(Arguments.cost(costs[i]));
      }
    }
    return frame;
  }
}
