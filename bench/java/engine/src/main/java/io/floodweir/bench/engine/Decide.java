package io.floodweir.bench.engine;

import java.util.Arrays;
import java.util.List;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.ThreadParams;

/** Decisions on keys that the contender knows already, one at a time or in batches. */
@State(Scope.Benchmark)
public class Decide {
  static final int BATCH = 64;

  @Param("CHECK")
  public Contender contender;

  @Param("10000")
  public int keys;

  @Param("SHORT")
  public Shape shape;

  private Decider decider;
  private Calls calls;

  /** Where one thread is in the calls. */
  @State(Scope.Thread)
  public static class Cursor {
    private Calls calls;

    @Setup
    public void spreadOut(Decide shared, ThreadParams thread) {
      calls = new Calls(shared.calls, thread.getThreadIndex(), thread.getThreadCount());
    }
  }

  @Setup
  public void fill() {
    decider = contender.start();
    for (int key = 0; key < keys; key++) {
      if (decider.decideAll(List.of(shape.key(key))) == 0) {
        throw new IllegalStateException(contender + " refused a call");
      }
    }
    calls = new Calls(shape, keys);
    // So that a peer's buckets are as close together as in a service that has run for long.
    System.gc();
  }

  @Benchmark
  public long single(Cursor cursor) {
    return decider.decide(cursor.calls.nextKey());
  }

  @Benchmark
  @OperationsPerInvocation(BATCH)
  public long batch(Cursor cursor) {
    String[] batch = new String[BATCH];
    for (int i = 0; i < BATCH; i++) {
      batch[i] = cursor.calls.nextKey();
    }
    return decider.decideAll(Arrays.asList(batch));
  }
}
