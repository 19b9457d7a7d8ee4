package io.floodweir.bench.engine;

import java.util.SplittableRandom;
import java.util.function.ToLongFunction;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.ThreadParams;

/** One decision on a new {@code String}, as a key that has just arrived in a request is. */
@State(Scope.Benchmark)
public class Decide {
  @Param("CHECK")
  public Contender contender;

  @Param("10000")
  public int keys;

  @Param("SHORT")
  public Shape shape;

  private ToLongFunction<String> decide;

  /** The text of the calls' keys, end to end, so that reading the next one misses no cache. */
  private String calls;

  private int keyLength;

  /** Where one thread is in the calls. */
  @State(Scope.Thread)
  public static class Cursor {
    private int at;

    @Setup
    public void spreadOut(Decide shared, ThreadParams thread) {
      int count = shared.calls.length() / shared.keyLength;
      at = count / thread.getThreadCount() * thread.getThreadIndex() * shared.keyLength;
    }
  }

  @Setup
  public void fill() {
    decide = contender.start();
    for (int key = 0; key < keys; key++) {
      if (decide.applyAsLong(shape.key(key)) == 0) {
        throw new IllegalStateException(contender + " refused a call");
      }
    }
    SplittableRandom random = new SplittableRandom(1);
    StringBuilder text = new StringBuilder();
    for (int call = 0; call < Math.max(50_000, 2 * keys); call++) {
      text.append(shape.key(shape.draw(random, keys)));
    }
    calls = text.toString();
    keyLength = shape.key(0).length();
    System.gc();
  }

  @Benchmark
  public long decide(Cursor cursor) {
    int end = cursor.at + keyLength;
    String key = calls.substring(cursor.at, end);
    cursor.at = end == calls.length() ? 0 : end;
    return decide.applyAsLong(key);
  }
}
