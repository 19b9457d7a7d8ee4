package io.floodweir.bench.redis;

import io.floodweir.Fleet;
import io.floodweir.bench.redis.Callers.Result;
import io.floodweir.bench.redis.Callers.Style;
import io.github.bucket4j.distributed.proxy.optimization.Optimization;
import io.github.bucket4j.distributed.proxy.optimization.Optimizations;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.Predicate;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Floodweir's shared limiter beside Bucket4j on Lettuce and Gateway's, on one Redis. */
public final class Main {
  private static final int ROUNDS = 5;
  private static final long ROUND_MILLIS = 400;
  private static final long WARM_UP_MILLIS = 3500;

  /** A peer, and how many times its rate Floodweir should reach; 0 is no target. */
  private record Peer(Contender contender, double target) {}

  private final Redis redis;
  private final Fleet fleet;
  private final LettuceConnectionFactory connections;

  private Main(Redis redis, Fleet fleet) {
    this.redis = redis;
    this.fleet = fleet;
    connections = new LettuceConnectionFactory("127.0.0.1", redis.port);
    connections.afterPropertiesSet();
  }

  /**
   * Prints the tables.
   *
   * @param filter a part of the name of the sections to run: keys, hot, refused or frozen
   * @throws IOException if redis-server cannot be run
   * @throws InterruptedException if interrupted
   */
  public static void main(String[] filter) throws IOException, InterruptedException {
    Locale.setDefault(Locale.ROOT);
    Predicate<String> wanted =
        name -> filter.length == 0 || Stream.of(filter).anyMatch(name::contains);
    // A long deadline, so that no decision that is counted is a local one.
    try (Redis redis = new Redis();
        Fleet fleet = Fleet.builder(redis.url()).timeout(Duration.ofSeconds(10)).connect()) {
      Main bench = new Main(redis, fleet);
      if (wanted.test("redis-keys")) {
        bench.manyKeys();
      }
      if (wanted.test("redis-hot")) {
        bench.hotKey();
      }
      if (wanted.test("redis-refused")) {
        bench.refusedClient();
      }
      bench.connections.destroy();
      if (wanted.test("redis-frozen")) {
        Outage.run(redis, keys(10_000));
      }
    }
  }

  private void manyKeys() {
    int rate = 10;
    int burst = 1000;
    race(
        "100 k keys, all allowed",
        keys(100_000),
        true,
        Contender.floodweir(fleet, rate, burst),
        new Peer(
            Contender.bucket4j("Bucket4j", redis, rate, burst, Optimization.NONE_OPTIMIZED), 2),
        new Peer(Contender.gateway(connections, rate, burst), 1.5));
  }

  private void hotKey() {
    int rate = 1_000_000;
    int burst = 100_000_000;
    race(
        "One hot key, exact, all allowed",
        keys(1),
        true,
        Contender.floodweir(fleet, rate, burst),
        new Peer(
            Contender.bucket4j("Bucket4j", redis, rate, burst, Optimization.NONE_OPTIMIZED), 5),
        new Peer(
            Contender.bucket4j("Bucket4j, batching", redis, rate, burst, Optimizations.batching()),
            0),
        new Peer(Contender.gateway(connections, rate, burst), 0));
  }

  private void refusedClient() {
    Fleet.Stats before = fleet.stats();
    race(
        "A client that is being refused, at 10/s",
        keys(1),
        false,
        Contender.floodweir(fleet, 10, 10),
        new Peer(Contender.gateway(connections, 10, 10), 50));
    double sent = fleet.stats().calls() - before.calls();
    double percent = 100 * sent / (sent + fleet.stats().knownDenials() - before.knownDenials());
    System.out.printf(
        "%n%.3f%% of Floodweir's calls reached Redis (target under 1%%: %s).%n",
        percent, verdict(percent < 1));
  }

  private void race(String title, String[] keys, boolean allowed, Contender ours, Peer... peers) {
    table(
        title + " (32 callers)",
        "Callers",
        "Limiter",
        "Decisions a second",
        "Redis CPU each",
        "Floodweir's ratio",
        "Target");
    List<Peer> all = Stream.concat(Stream.of(new Peer(ours, 0)), Stream.of(peers)).toList();
    redis.flush();
    for (Style style : Style.values()) {
      all.forEach(peer -> Callers.run(redis, peer.contender, style, keys, WARM_UP_MILLIS));
    }
    for (Style style : Style.values()) {
      List<List<Result>> results =
          all.stream().<List<Result>>map(peer -> new ArrayList<>()).toList();

      for (int round = 0; round < ROUNDS * all.size(); round++) {
        Contender contender = all.get(round % all.size()).contender;
        Result result = Callers.run(redis, contender, style, keys, ROUND_MILLIS);
        if (allowed ? result.allowedShare() < 1 : result.allowedShare() > 0.05) {
          throw new IllegalStateException(contender.name() + " allowed " + result.allowedShare());
        }
        results.get(round % all.size()).add(result);
      }
      for (int i = 0; i < all.size(); i++) {
        double rate = median(results.get(i), Result::perSecond);
        double ratio = median(results.get(0), Result::perSecond) / rate;
        double target = all.get(i).target;
        System.out.printf(
            "| %s | %s | %,.0f | %.2f us | %s | %s |%n",
            style.name().toLowerCase(),
            all.get(i).contender.name(),
            rate,
            median(results.get(i), Result::redisMicros),
            i == 0 ? "" : "%.2fx".formatted(ratio),
            target == 0 ? "" : "%.1fx: %s".formatted(target, verdict(ratio >= target)));
      }
    }
    if (fleet.stats().degraded() > 0) {
      throw new IllegalStateException("some decisions were not Redis's");
    }
  }

  private static String[] keys(int count) {
    return IntStream.range(0, count).mapToObj("user:%016d"::formatted).toArray(String[]::new);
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
