package io.floodweir.bench.spring;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** Times contenders in short turns in one JVM, so that the machine's noise falls on all alike. */
final class Rounds {
  static final int CLIENTS = 10_000;

  private static final int WARM_UP = 25;
  private static final int MEASURED = 25;
  private static final long TURN_NS = 40_000_000;
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  interface Contender {
    void call(int client) throws Exception;
  }

  record Cost(double nanos, double bytes) {
    Cost minus(Cost base) {
      return new Cost(nanos - base.nanos, bytes - base.bytes);
    }
  }

  private Rounds() {}

  /** The median cost of one call of each contender. */
  static List<Cost> measure(Contender... contenders) throws Exception {
    Cost[][] turns = new Cost[contenders.length][MEASURED];
    for (int round = -WARM_UP; round < MEASURED; round++) {
      for (int i = 0; i < contenders.length; i++) {
        turns[i][Math.max(0, round)] = turn(contenders[i]);
      }
    }
    return Arrays.stream(turns)
        .map(
            costs ->
                new Cost(
                    median(Arrays.stream(costs).mapToDouble(Cost::nanos).toArray()),
                    median(Arrays.stream(costs).mapToDouble(Cost::bytes).toArray())))
        .toList();
  }

  private static Cost turn(Contender contender) throws Exception {
    long bytes = THREADS.getCurrentThreadAllocatedBytes();
    long start = System.nanoTime();
    double calls = 0;
    do {
      for (int i = 0; i < CLIENTS; i++) {
        // A prime stride visits every client, out of order.
        contender.call(i * 7919 % CLIENTS);
      }
      calls += CLIENTS;
    } while (System.nanoTime() - start < TURN_NS);
    return new Cost(
        (System.nanoTime() - start) / calls,
        (THREADS.getCurrentThreadAllocatedBytes() - bytes) / calls);
  }

  static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }

  static String[] addresses() {
    return IntStream.range(0, CLIENTS)
        .mapToObj(i -> "198.18." + i / 256 + "." + i % 256)
        .toArray(String[]::new);
  }

  static void printHeader(String title, String peer) {
    System.out.printf("%n### %s%n%n| Measure | Floodweir | %s | Ratio | Target | |%n", title, peer);
    System.out.println("|---|---|---|---|---|---|");
  }

  /** A row for a cost that should be at most {@code target} of the peer's. */
  static void printRow(String measure, double ours, double peers, double target) {
    double ratio = ours / peers;
    System.out.printf(
        "| %s | %.0f | %.0f | %.2f | at most %.2f | %s |%n",
        measure, ours, peers, ratio, target, ratio <= target ? "met" : "missed");
  }
}
