package io.floodweir.bench.engine;

import static io.floodweir.bench.engine.Contender.BUCKET4J;
import static io.floodweir.bench.engine.Contender.BUCKET4J_CAFFEINE;
import static io.floodweir.bench.engine.Contender.BUCKET4J_SYNCHRONIZED;
import static io.floodweir.bench.engine.Contender.BULKHEADS;
import static io.floodweir.bench.engine.Contender.CHECK;
import static io.floodweir.bench.engine.Contender.CHECK_ALL;
import static io.floodweir.bench.engine.Contender.GUAVA;
import static io.floodweir.bench.engine.Contender.NOTHING;
import static io.floodweir.bench.engine.Contender.PERMIT;
import static io.floodweir.bench.engine.Contender.RESILIENCE4J;
import static io.floodweir.bench.engine.Contender.RULES;
import static io.floodweir.bench.engine.Contender.SENTINEL;
import static io.floodweir.bench.engine.Contender.THREE_CHECKS;
import static io.floodweir.bench.engine.Contender.TRY_ACQUIRE;

import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.ToLongFunction;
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
 * java-shared-key}, {@code java-shapes}, {@code java-calls}, {@code java-permits} and {@code
 * java-tail}.
 *
 * <p>Each figure is wall time over all calls: the median of five JMH iterations, in a JVM of its
 * own. The rivals of a row run one after the other.
 */
public final class Main {
  private record Cell(Contender contender, int keys, Shape shape, int threads) {}

  private static final Map<Cell, Double> MEASURED = new HashMap<>();

  private Main() {}

  public static void main(String[] filters) {
    section(filters, "java-peers", Main::peers);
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

  private static void target(String peer, List<Double> ratios, int wanted) {
    double mean = Math.exp(ratios.stream().mapToDouble(Math::log).average().orElseThrow());
    double worst = ratios.stream().min(Double::compare).orElseThrow();
    row(
        "%s | %.2fx | %.2fx | %dx, no cell slower | %s",
        peer, mean, worst, wanted, verdict(mean >= wanted && worst >= 1));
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
        Statistics seconds = run(new Cell(rival, keys, Shape.SHORT, 200), Mode.SampleTime, 400);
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
    call("tryAcquire", TRY_ACQUIRE, "no garbage: " + verdict(garbage(TRY_ACQUIRE) == 0));
    call("check", CHECK, "");
    double apart = call("three checks", THREE_CHECKS, "");
    double atOnce = times(10_000, Shape.SHORT, 1, CHECK_ALL)[0];
    call(
        "checkAll of three", CHECK_ALL, "no slower than three checks: " + verdict(atOnce <= apart));
    call("a request against one rule", RULES, "");
  }

  private static double call(String name, Contender contender, String target) {
    double ns = times(10_000, Shape.SHORT, 1, contender)[0];
    row("%s | %.0f | %d | %s", name, ns, garbage(contender), target);
    return ns;
  }

  /** Bytes a call, once it is compiled, on a key that exists already. */
  private static long garbage(Contender contender) {
    var thread = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    ToLongFunction<String> decide = contender.start();
    String key = Shape.SHORT.key(1);
    int calls = 200_000;
    long least = Long.MAX_VALUE;
    for (int round = 0; round < 10; round++) {
      long before = thread.getCurrentThreadAllocatedBytes();
      for (int i = 0; i < calls; i++) {
        decide.applyAsLong(key);
      }
      least = Math.min(least, thread.getCurrentThreadAllocatedBytes() - before);
    }
    return Math.round((double) least / calls);
  }

  private static double[] times(int keys, Shape shape, int threads, Contender... rivals) {
    return Stream.of(rivals)
        .map(rival -> new Cell(rival, keys, shape, threads))
        .mapToDouble(cell -> MEASURED.computeIfAbsent(cell, Main::measure))
        .toArray();
  }

  private static double measure(Cell cell) {
    return 1e9 / run(cell, Mode.Throughput, cell.keys > 100_000 ? 300 : 150).getPercentile(50);
  }

  private static Statistics run(Cell cell, Mode mode, int iterationMillis) {
    String heap = cell.keys > 100_000 ? "1200m" : "300m";
    var options =
        new OptionsBuilder()
            .include(Decide.class.getName())
            .mode(mode)
            .param("contender", cell.contender.name())
            .param("keys", Integer.toString(cell.keys))
            .param("shape", cell.shape.name())
            .threads(cell.threads)
            .forks(1)
            .jvmArgs(
                "-Xms" + heap,
                "-Xmx" + heap,
                "-XX:+AlwaysPreTouch",
                "--enable-native-access=ALL-UNNAMED")
            // With a crowd of threads the JIT gets no time, so it must hold them up instead.
            .jvmArgsAppend(
                cell.threads > 2 ? "-XX:-BackgroundCompilation" : "-XX:+BackgroundCompilation")
            .syncIterations(cell.threads <= 2)
            .warmupIterations(3)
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

  private static void section(String[] filters, String name, Runnable section) {
    if (filters.length == 0 || Stream.of(filters).anyMatch(name::contains)) {
      section.run();
    }
  }

  private static void table(String title, String columns) {
    String rule = "---|".repeat(columns.split("\\|").length);
    System.out.printf("%n### %s%n%n| %s |%n|%s%n", title, columns, rule);
  }

  private static void row(String format, Object... values) {
    System.out.printf(Locale.ROOT, "| " + format + " |%n", values);
  }

  private static String verdict(boolean met) {
    return met ? "met" : "missed";
  }
}
