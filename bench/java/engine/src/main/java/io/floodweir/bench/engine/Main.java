package io.floodweir.bench.engine;

import static io.floodweir.bench.engine.Contender.BUCKET4J;
import static io.floodweir.bench.engine.Contender.BUCKET4J_CAFFEINE;
import static io.floodweir.bench.engine.Contender.BUCKET4J_SYNCHRONIZED;
import static io.floodweir.bench.engine.Contender.BUCKET4J_SYNCHRONIZED_TRY;
import static io.floodweir.bench.engine.Contender.BUCKET4J_TRY;
import static io.floodweir.bench.engine.Contender.BULKHEADS;
import static io.floodweir.bench.engine.Contender.CHECK;
import static io.floodweir.bench.engine.Contender.CHECK_ALL;
import static io.floodweir.bench.engine.Contender.CHECK_MANY;
import static io.floodweir.bench.engine.Contender.EMPTY_CALL;
import static io.floodweir.bench.engine.Contender.GUAVA;
import static io.floodweir.bench.engine.Contender.NOTHING;
import static io.floodweir.bench.engine.Contender.ONE_STEP;
import static io.floodweir.bench.engine.Contender.PERMIT;
import static io.floodweir.bench.engine.Contender.RESILIENCE4J;
import static io.floodweir.bench.engine.Contender.RULES;
import static io.floodweir.bench.engine.Contender.SENTINEL;
import static io.floodweir.bench.engine.Contender.THREE_CHECKS;
import static io.floodweir.bench.engine.Contender.TRY_ACQUIRE;
import static io.floodweir.bench.engine.Contender.TRY_ACQUIRE_MANY;
import static io.floodweir.bench.engine.Contender.TWO_STEPS;
import static io.floodweir.bench.engine.Tables.row;
import static io.floodweir.bench.engine.Tables.section;
import static io.floodweir.bench.engine.Tables.table;
import static io.floodweir.bench.engine.Tables.target;
import static io.floodweir.bench.engine.Tables.verdict;
import static io.floodweir.bench.engine.Tables.within;

import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;
import org.openjdk.jmh.util.Statistics;

/**
 * Prints the tables of the engine from Java. Arguments choose among {@code java-peers}, {@code
 * java-batches}, {@code java-shared-key}, {@code java-shapes}, {@code java-calls}, {@code
 * java-permits} and {@code java-tail}.
 *
 * <p>Each figure is wall time over all calls: the median of five JMH iterations, in a JVM of its
 * own, with the default heap and collector. The rivals of a row run one after the other.
 */
public final class Main {
  private record Cell(Contender contender, int keys, Shape shape, int threads) {}

  private static final Map<Cell, Double> MEASURED = new HashMap<>();

  private Main() {}

  public static void main(String[] filters) {
    section(filters, "java-peers", Main::peers);
    section(filters, "java-batches", Main::batches);
    section(filters, "java-shared-key", Main::sharedKey);
    section(filters, "java-shapes", Main::shapes);
    section(filters, "java-calls", Main::calls);
    section(filters, "java-permits", Main::permits);
    section(filters, "java-tail", Main::tail);
  }

  private static void peers() {
    table(
        "Java: a check that reads what remains, in ns",
        "Keys | Threads | Floodweir | Bucket4j | Bucket4j, synchronized | Bucket4j in Caffeine"
            + " | Guava | x Bucket4j | x the faster Bucket4j | x Guava");
    List<Double> bucket4j = new ArrayList<>();
    List<Double> faster = new ArrayList<>();
    List<Double> guava = new ArrayList<>();
    for (int keys : List.of(1, 10_000, 1_000_000)) {
      for (int threads = 1; threads <= 2; threads++) {
        double[] ns =
            times(
                keys,
                Shape.SHORT,
                threads,
                CHECK,
                BUCKET4J,
                BUCKET4J_SYNCHRONIZED,
                BUCKET4J_CAFFEINE,
                GUAVA);
        double[] ratios = {ns[1] / ns[0], Math.min(ns[1], ns[2]) / ns[0], ns[4] / ns[0]};
        bucket4j.add(ratios[0]);
        faster.add(ratios[1]);
        guava.add(ratios[2]);
        row(
            "%,d | %d | %.0f | %.0f | %.0f | %.0f | %.0f | %.2f | %.2f | %.2f",
            keys, threads, ns[0], ns[1], ns[2], ns[3], ns[4], ratios[0], ratios[1], ratios[2]);
      }
    }
    table("Java: targets", "Peer | Geometric mean | Worst cell | Target | Result");
    target("Bucket4j, lock-free (its default)", bucket4j, 4);
    target("Bucket4j, the faster of its two in each cell", faster, 4);
    target("Guava", guava, 2);
  }

  private static void batches() {
    table(
        "Java: ns a key, in batches of 64",
        "Keys | Threads | tryAcquireMany | checkMany | Bucket4j | Bucket4j, synchronized"
            + " | Only making the keys | x Bucket4j | x its faster kind");
    List<Double> bucket4j = new ArrayList<>();
    List<Double> faster = new ArrayList<>();
    for (int keys : List.of(10_000, 1_000_000)) {
      for (int threads : List.of(1, 2)) {
        double[] ns =
            Stream.of(
                    TRY_ACQUIRE_MANY, CHECK_MANY, BUCKET4J_TRY, BUCKET4J_SYNCHRONIZED_TRY, NOTHING)
                .mapToDouble(rival -> measure(new Cell(rival, keys, Shape.SHORT, threads), "batch"))
                .toArray();
        double[] ratios = {ns[2] / ns[0], Math.min(ns[2], ns[3]) / ns[0]};
        bucket4j.add(ratios[0]);
        faster.add(ratios[1]);
        row(
            "%,d | %d | %.0f | %.0f | %.0f | %.0f | %.0f | %.2f | %.2f",
            keys, threads, ns[0], ns[1], ns[2], ns[3], ns[4], ratios[0], ratios[1]);
      }
    }
    table("Java: targets for batches", "Peer | Geometric mean | Worst cell | Target | Result");
    target("Bucket4j, lock-free (its default)", bucket4j, 8);
    target("Bucket4j, the faster of its two in each cell", faster, 8);
  }

  private static void permits() {
    table(
        "Java: taking and releasing a permit, in ns",
        "Keys | Threads | Floodweir | Sentinel | Resilience4j | x Sentinel, target 2 | x Resilience4j, target 1");
    for (int keys : List.of(10_000, 1_000_000)) {
      for (int threads = 1; threads <= 2; threads++) {
        double[] ns = times(keys, Shape.SHORT, threads, PERMIT, SENTINEL, BULKHEADS);
        row(
            "%,d | %d | %.0f | %.0f | %.0f | %.2f, %s | %.2f, %s",
            keys,
            threads,
            ns[0],
            ns[1],
            ns[2],
            ns[1] / ns[0],
            verdict(ns[1] >= 2 * ns[0]),
            ns[2] / ns[0],
            verdict(ns[2] >= ns[0]));
      }
    }
    System.out.printf("%nFloodweir's garbage: %d bytes a permit.%n", garbage(PERMIT));
  }

  private static void sharedKey() {
    table(
        "Java: one shared key, in ns",
        "Threads | Floodweir | Resilience4j, which has no key | Ratio");
    for (int threads = 1; threads <= 2; threads++) {
      double[] ns = times(1, Shape.SHORT, threads, TRY_ACQUIRE, RESILIENCE4J);
      row("%d | %.0f | %.0f | %.2f", threads, ns[0], ns[1], ns[1] / ns[0]);
    }
  }

  private static void shapes() {
    table(
        "Java: other keys, 100,000 of them, on one thread, in ns",
        "Keys | Floodweir | Bucket4j, synchronized | Guava | x the faster");
    for (Shape shape : List.of(Shape.SKEWED, Shape.LONG, Shape.NON_ASCII)) {
      double[] ns = times(100_000, shape, 1, CHECK, BUCKET4J_SYNCHRONIZED, GUAVA);
      row(
          "%s | %.0f | %.0f | %.0f | %.2f",
          shape.label, ns[0], ns[1], ns[2], Math.min(ns[1], ns[2]) / ns[0]);
    }
  }

  /** Far more threads than cores, so that those which hold a lock are descheduled. */
  private static void tail() {
    table(
        "Java: latency of 200 threads, in microseconds",
        "Keys | Limiter | p50 | p99 | p99.9 | p99.99");
    for (int keys : List.of(1, 10_000)) {
      for (Contender rival : List.of(CHECK, BUCKET4J)) {
        Statistics seconds =
            run(new Cell(rival, keys, Shape.SHORT, 200), "single", Mode.SampleTime, 400);
        double[] us =
            DoubleStream.of(50, 99, 99.9, 99.99).map(p -> 1e6 * seconds.getPercentile(p)).toArray();
        row(
            "%,d | %s | %.2f | %.2f | %.1f | %.0f",
            keys, rival == CHECK ? "Floodweir" : "Bucket4j", us[0], us[1], us[2], us[3]);
      }
    }
  }

  private static void calls() {
    table(
        "Java: each call, on 10,000 keys and one thread", "Call | ns | Garbage, in bytes | Target");
    call("making the key, which every figure includes", NOTHING, "");
    call("the same, and an empty JNI call", EMPTY_CALL, "");
    call("tryAcquire", TRY_ACQUIRE, "no garbage: " + verdict(garbage(TRY_ACQUIRE) == 0));
    call("check", CHECK, within(1.1, "tryAcquire", ratio(CHECK, TRY_ACQUIRE)));
    double apart = call("three checks", THREE_CHECKS, "");
    double atOnce = times(10_000, Shape.SHORT, 1, CHECK_ALL)[0];
    call(
        "checkAll of three", CHECK_ALL, "no slower than three checks: " + verdict(atOnce <= apart));
    call("a request against one rule", RULES, "");
    call("a user's request in one step", ONE_STEP, "");
    call("the same in two steps", TWO_STEPS, within(1.3, "one step", ratio(TWO_STEPS, ONE_STEP)));
  }

  private static double ratio(Contender one, Contender other) {
    double[] ns = times(10_000, Shape.SHORT, 1, one, other);
    return ns[0] / ns[1];
  }

  private static double call(String name, Contender contender, String target) {
    double ns = times(10_000, Shape.SHORT, 1, contender)[0];
    row("%s | %.0f | %d | %s", name, ns, garbage(contender), target);
    return ns;
  }

  /** Bytes a call, once it is compiled, on a key that exists already. */
  private static long garbage(Contender contender) {
    var thread = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    Decider decider = contender.start();
    String key = Shape.SHORT.key(1);
    int calls = 200_000;
    long least = Long.MAX_VALUE;
    for (int round = 0; round < 10; round++) {
      long before = thread.getCurrentThreadAllocatedBytes();
      for (int i = 0; i < calls; i++) {
        decider.decide(key);
      }
      least = Math.min(least, thread.getCurrentThreadAllocatedBytes() - before);
    }
    return Math.round((double) least / calls);
  }

  private static double[] times(int keys, Shape shape, int threads, Contender... rivals) {
    return Stream.of(rivals)
        .map(rival -> new Cell(rival, keys, shape, threads))
        .mapToDouble(cell -> MEASURED.computeIfAbsent(cell, unknown -> measure(cell, "single")))
        .toArray();
  }

  private static double measure(Cell cell, String benchmark) {
    int millis = cell.keys > 100_000 ? 300 : 150;
    return 1e9 / run(cell, benchmark, Mode.Throughput, millis).getPercentile(50);
  }

  private static Statistics run(Cell cell, String benchmark, Mode mode, int iterationMillis) {
    var options =
        new OptionsBuilder()
            .include(Decide.class.getName() + "." + benchmark)
            .mode(mode)
            .param("contender", cell.contender.name())
            .param("keys", Integer.toString(cell.keys))
            .param("shape", cell.shape.name())
            .threads(cell.threads)
            .forks(1)
            .jvmArgs("--enable-native-access=ALL-UNNAMED")
            // With a crowd of threads the JIT gets no time, so it must hold them up instead.
            .jvmArgsAppend(
                cell.threads > 2 ? "-XX:-BackgroundCompilation" : "-XX:+BackgroundCompilation")
            .syncIterations(cell.threads <= 2)
            // Long enough for the heap to grow again after the collection that ends the set-up.
            .warmupIterations(5)
            .warmupTime(TimeValue.milliseconds(250))
            .measurementIterations(5)
            .measurementTime(TimeValue.milliseconds(iterationMillis))
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT);
    try {
      return new Runner(options.build()).runSingle().getPrimaryResult().getStatistics();
    } catch (RunnerException e) {
      throw new IllegalStateException(cell + " failed", e);
    }
  }
}
