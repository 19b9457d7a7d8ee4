package io.floodweir.bench.engine;

import io.floodweir.Identity;
import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.RulesConfig;
import io.floodweir.Ticket;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** The section {@code java-features}: a whole request under each rule of bench/features.tsv. */
final class Features {
  private static final String RULES =
      "floodweir: {rules: {api: {match: /api/**, key: user, max-keys: 20000, %s}}}";
  private static final int CALLS = 10_000;

  private Features() {}

  static void print() {
    Tables.table(
        "Java: a request under one rule, by feature, in ns", "Rule | 10 k users | In a flood");
    Calls known = new Calls(Shape.SHORT, 10_000);
    Calls flood = new Calls(Shape.SHORT, 1_000_000);
    for (String line : lines()) {
      String[] feature = line.split("\t");
      RulesConfig config = RulesConfig.ofYaml(RULES.formatted(feature[1]));
      try (Rules quiet = Rules.of(config);
          Rules flooded = Rules.of(config)) {
        double[] ns =
            PlainLoops.race(
                CALLS, 21, () -> requests(quiet, known), () -> requests(flooded, flood));
        Tables.row("%s | %.0f | %.0f", feature[0], ns[0], ns[1]);
      }
    }
  }

  private static List<String> lines() {
    try {
      return Files.readAllLines(Path.of("bench/features.tsv"));
    } catch (IOException e) {
      throw new UncheckedIOException("Run this from the repository's root", e);
    }
  }

  private static long requests(Rules rules, Calls users) {
    long sum = 0;
    for (int i = 0; i < CALLS; i++) {
      Request request = new Request("GET", "/api/orders/7").peer("192.0.2.1");
      Ticket ticket = rules.check(request, new Identity().user(users.nextKey()));
      sum += ticket.verdict().status();
      ticket.end(200);
    }
    return sum;
  }
}
