package io.floodweir.bench.engine;

import static io.floodweir.bench.engine.Tables.row;
import static io.floodweir.bench.engine.Tables.within;

import io.floodweir.Limiter;
import java.util.Arrays;
import java.util.function.LongSupplier;

/**
 * The section {@code java-loops}: calls in ordinary loops, where JMH does not steer the compiler.
 * The loops take short turns in one JVM, and each gets its median.
 */
public final class PlainLoops {
  private static final int KEYS = 10_000;
  private static final int CALLS = 20_000;

  private final Calls calls = new Calls(Shape.SHORT, KEYS);
  private final Limiter limiter = Contender.limiter();

  private PlainLoops() {}

  public static void main(String[] filters) {
    Tables.section(filters, "java-loops", () -> new PlainLoops().print());
    Tables.section(filters, "java-features", Features::print);
  }

  private void print() {
    Decider oneStep = Contender.ONE_STEP.start();
    Decider twoSteps = Contender.TWO_STEPS.start();
    double[] ns =
        race(
            CALLS,
            101,
            this::emptyCalls,
            this::tryAcquires,
            this::checks,
            () -> requests(oneStep),
            () -> requests(twoSteps));
    Tables.table("Java: plain loops, on 10,000 keys and one thread", "Call | ns | Target");
    row("making the key, and an empty JNI call | %.0f | ", ns[0]);
    row("tryAcquire | %.0f | ", ns[1]);
    row("check | %.0f | %s", ns[2], within(1.1, "tryAcquire", ns[2] / ns[1]));
    row("a user's request in one step | %.0f | ", ns[3]);
    row("the same in two steps | %.0f | %s", ns[4], within(1.3, "one step", ns[4] / ns[3]));
  }

  private long emptyCalls() {
    long sum = 0;
    for (int i = 0; i < CALLS; i++) {
      sum += EmptyCall.call(calls.nextKey().charAt(6));
    }
    return sum;
  }

  private long tryAcquires() {
    long sum = 0;
    for (int i = 0; i < CALLS; i++) {
      sum += limiter.tryAcquire(calls.nextKey()) ? 1 : 0;
    }
    return sum;
  }

  private long checks() {
    long sum = 0;
    for (int i = 0; i < CALLS; i++) {
      sum += limiter.check(calls.nextKey()).remaining();
    }
    return sum;
  }

  private long requests(Decider rules) {
    long sum = 0;
    for (int i = 0; i < CALLS; i++) {
      sum += rules.decide(calls.nextKey());
    }
    return sum;
  }

  /** The median ns a call of each loop, over so many rounds after as many to warm up. */
  static double[] race(int calls, int rounds, LongSupplier... loops) {
    long[][] turns = new long[loops.length][rounds];
    for (int round = -rounds; round < rounds; round++) {
      for (int i = 0; i < loops.length; i++) {
        long start = System.nanoTime();
        if (loops[i].getAsLong() < calls) {
          throw new IllegalStateException("A call was refused");
        }
        turns[i][Math.max(0, round)] = System.nanoTime() - start;
      }
    }
    return Arrays.stream(turns)
        .mapToDouble(ns -> (double) Arrays.stream(ns).sorted().toArray()[rounds / 2] / calls)
        .toArray();
  }
}
