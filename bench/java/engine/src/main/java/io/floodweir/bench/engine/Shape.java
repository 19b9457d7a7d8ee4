package io.floodweir.bench.engine;

import java.util.HexFormat;
import java.util.SplittableRandom;

/** What keys look like, and how they are drawn. They end as those of the Rust benchmarks do. */
public enum Shape {
  SHORT("7 to 36 bytes", ""),
  SKEWED("7 to 36 bytes, Zipf", ""),
  LONG("192 to 221 bytes", "Mozilla/5.0 (X11; Linux x86_64) Gecko".repeat(5)),
  NON_ASCII("12 to 41 characters, 5 not ASCII", "имя用户");

  private static final String TAIL = "@accounts.eu-west.shop.example";

  final String label;
  private final String prefix;

  Shape(String label, String prefix) {
    this.label = label;
    this.prefix = prefix;
  }

  String key(int number) {
    long mixed = number * 0x9E3779B97F4A7C15L;
    String tail = TAIL.substring(0, (int) (mixed >>> 40) % TAIL.length());
    return prefix + HexFormat.of().toHexDigits(mixed, 7) + tail;
  }

  int draw(SplittableRandom random, int keys) {
    return this == SKEWED
        ? (int) Math.pow(keys + 1, random.nextDouble()) - 1
        : random.nextInt(keys);
  }
}
