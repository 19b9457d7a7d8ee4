package io.floodweir.bench.engine;

import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** Prints results as Markdown. */
final class Tables {
  private Tables() {}

  /** Runs a section if a filter is part of its name, or there is no filter. */
  static void section(String[] filters, String name, Runnable section) {
    if (filters.length == 0 || Stream.of(filters).anyMatch(name::contains)) {
      section.run();
    }
  }

  static void table(String title, String columns) {
    String rule = "---|".repeat(columns.split("\\|").length);
    System.out.printf("%n### %s%n%n| %s |%n|%s%n", title, columns, rule);
  }

  static void row(String format, Object... values) {
    System.out.printf(Locale.ROOT, "| " + format + " |%n", values);
  }

  static void target(String peer, List<Double> ratios, int wanted) {
    double mean = Math.exp(ratios.stream().mapToDouble(Math::log).average().orElseThrow());
    double worst = ratios.stream().min(Double::compare).orElseThrow();
    row(
        "%s | %.2fx | %.2fx | %dx, no cell slower | %s",
        peer, mean, worst, wanted, verdict(mean >= wanted && worst >= 1));
  }

  /** A cell for a time that should be at most {@code target} times another. */
  static String within(double target, String other, double ratio) {
    return String.format(
        Locale.ROOT, "%.2fx %s, at most %.1fx: %s", ratio, other, target, verdict(ratio <= target));
  }

  static String verdict(boolean met) {
    return met ? "met" : "missed";
  }
}
