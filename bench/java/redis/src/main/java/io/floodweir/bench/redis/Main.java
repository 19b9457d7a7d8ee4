package io.floodweir.bench.redis;

import io.floodweir.Fleet;
import io.floodweir.bench.redis.Callers.Result;
import io.floodweir.bench.redis.Callers.Style;
import io.floodweir.bench.redis.Node.Rival;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.function.Predicate;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Floodweir's shared limiter beside Bucket4j on Lettuce and Gateway's, on one Redis. */
public final class Main {
  private static final int ROUNDS = 5;
  private static final long ROUND_MILLIS = 300;
  private static final int HUGE = 100_000_000;

  /**
   * What callers ask of a limit.
   *
   * @param keys callers draw from these evenly
   * @param targets the peers, and how many times its rate Floodweir should reach; 0 is no target
   */
  private record Work(
      String title,
      String[] keys,
      int perSecond,
      int burst,
      long warmUpMillis,
      Map<Rival, Double> targets) {
    boolean isAllowed() {
      return burst > perSecond;
    }
  }

  private final Redis redis;
  private final int port;
  private final String network;
  private final Map<Rival, Accuracy> accuracy = new EnumMap<>(Rival.class);

  private Main(Redis redis, int port, String network) {
    this.redis = redis;
    this.port = port;
    this.network = network;
  }

  /**
   * Prints the tables.
   *
   * @param filter a part of the name of the sections to run: keys, zipf, hot, refused, frozen,
   *     loopback or delayed
   * @throws IOException if redis-server cannot be run
   * @throws InterruptedException if interrupted
   */
  public static void main(String[] filter) throws IOException, InterruptedException {
    Locale.setDefault(Locale.ROOT);
    Predicate<String> wanted =
        name -> filter.length == 0 || Stream.of(filter).anyMatch(name::contains);
    try (Redis redis = new Redis()) {
      Main near = new Main(redis, redis.port, "");
      near.allowed(name -> wanted.test(name + "-loopback"));
      new Main(redis, Delay.before(redis.port, Duration.ofMillis(1)), ", 1 ms away")
          .allowed(name -> wanted.test(name + "-delayed"));
      if (wanted.test("redis-refused")) {
        near.race(
            new Work(
                "A client that is being refused, at 10/s",
                keys(1),
                10,
                10,
                1000,
                Map.of(Rival.GATEWAY, 50.0)));
      }
      if (wanted.test("redis-frozen")) {
        Outage.run(redis, keys(10_000));
      }
    }
  }

  private void allowed(Predicate<String> wanted) {
    if (wanted.test("redis-keys")) {
      var targets = Map.of(Rival.BUCKET4J, 2.0, Rival.GATEWAY, 2.0);
      race(new Work("100 k keys, all allowed", keys(100_000), 10, 1000, 3000, targets));
    }
    if (wanted.test("redis-zipf")) {
      var targets =
          Map.of(Rival.BUCKET4J, 3.0, Rival.BATCHING, 3.0, Rival.DELAYING, 0.0, Rival.GATEWAY, 3.0);
      race(new Work("100 k keys with Zipf traffic", zipf(keys(100_000)), 10, HUGE, 1500, targets));
    }
    if (wanted.test("redis-hot")) {
      var targets =
          Map.of(
              Rival.BUCKET4J, 0.0, Rival.BATCHING, 20.0, Rival.DELAYING, 0.0, Rival.GATEWAY, 0.0);
      race(new Work("One hot key, all allowed", keys(1), 1_000_000, HUGE, 1000, targets));
    }
  }

  private void race(Work work) {
    List<Rival> rivals =
        Stream.concat(Stream.of(Rival.FLOODWEIR), work.targets.keySet().stream().sorted()).toList();
    measureAccuracy(rivals);
    table(
        work.title + network + " (32 callers)",
        "Callers",
        "Limiter",
        "Decisions a second",
        "Redis CPU each",
        "Over-admits",
        "Wrongly refuses",
        "Floodweir's ratio",
        "Target");
    redis.flush();
    try (Node node = new Node(port)) {
      Map<Rival, Contender> all = new EnumMap<>(Rival.class);
      rivals.forEach(rival -> all.put(rival, node.limiter(rival, work.perSecond, work.burst)));
      for (Style style : Style.values()) {
        all.values().forEach(each -> Callers.run(redis, each, style, work.keys, work.warmUpMillis));
      }
      for (Style style : Style.values()) {
        rows(work, style, all);
      }
      Fleet.Stats stats = node.fleet.stats();
      double percent =
          100.0 * stats.calls() / (stats.calls() + stats.knownDenials() + stats.leased());
      System.out.printf(
          "%nA PING takes %.2f ms. %.3f%% of Floodweir's calls reached Redis%s.%n",
          node.pingMillis(),
          percent,
          work.keys.length > 1 ? "" : " (target under 1%: " + verdict(percent < 1) + ")");
    }
  }

  private void rows(Work work, Style style, Map<Rival, Contender> all) {
    Map<Rival, List<Result>> results = new EnumMap<>(Rival.class);
    for (int round = 0; round < ROUNDS; round++) {
      all.forEach(
          (rival, contender) -> {
            Result result = Callers.run(redis, contender, style, work.keys, ROUND_MILLIS);
            if (work.isAllowed() ? result.allowedShare() < 1 : result.allowedShare() > 0.05) {
              throw new IllegalStateException(rival.title + " allowed " + result.allowedShare());
            }
            results.computeIfAbsent(rival, unused -> new ArrayList<>()).add(result);
          });
    }
    results.forEach(
        (rival, own) -> {
          double rate = median(own, Result::perSecond);
          double ratio = median(results.get(Rival.FLOODWEIR), Result::perSecond) / rate;
          double target = work.targets.getOrDefault(rival, 0.0);
          System.out.printf(
              "| %s | %s | %,.0f | %.2f us | %.1f%% | %.1f%% | %s | %s |%n",
              style.name().toLowerCase(),
              rival.title,
              rate,
              median(own, Result::redisMicros),
              100 * accuracy.get(rival).overAdmitted(),
              100 * accuracy.get(rival).wronglyRefused(),
              rival == Rival.FLOODWEIR ? "" : "%.2fx".formatted(ratio),
              target == 0 ? "" : "%.1fx: %s".formatted(target, verdict(ratio >= target)));
        });
  }

  /** Once for each rival on this network, as it is a figure of one key whatever the others do. */
  private void measureAccuracy(List<Rival> rivals) {
    if (!accuracy.keySet().containsAll(rivals)) {
      List<Node> nodes = Stream.generate(() -> new Node(port)).limit(4).toList();
      rivals.forEach(
          rival -> accuracy.computeIfAbsent(rival, unused -> Accuracy.measure(nodes, rival)));
      nodes.forEach(Node::close);
    }
  }

  private static String[] keys(int count) {
    return IntStream.range(0, count).mapToObj("user:%016d"::formatted).toArray(String[]::new);
  }

  /** A sample in which the nth key is 1/n as frequent as the first. */
  private static String[] zipf(String[] keys) {
    double[] upTo = IntStream.rangeClosed(1, keys.length).mapToDouble(n -> 1.0 / n).toArray();
    Arrays.parallelPrefix(upTo, Double::sum);
    return new Random(1)
        .doubles(4_000_000, 0, upTo[keys.length - 1])
        .mapToObj(at -> Arrays.binarySearch(upTo, at))
        .map(found -> keys[found < 0 ? -1 - found : found])
        .toArray(String[]::new);
  }

  private static double median(List<Result> results, ToDoubleFunction<Result> figure) {
    return median(results.stream().mapToDouble(figure).toArray());
  }

  static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }

  static String verdict(boolean met) {
    return met ? "met" : "missed";
  }

  static void table(String title, String... columns) {
    System.out.printf(
        "%n### %s%n%n| %s |%n|%s%n",
        title, String.join(" | ", columns), "---|".repeat(columns.length));
  }
}
