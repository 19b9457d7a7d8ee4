package io.floodweir.bench.engine;

import java.util.HexFormat;
import java.util.SplittableRandom;

/** What keys look like, and how they are drawn. All keys of a shape have one length. */
public enum Shape {
  SHORT("20 bytes", "user:"),
  SKEWED("20 bytes, Zipf", "user:"),
  LONG("200 bytes", "Mozilla/5.0 (X11; Linux x86_64) Gecko".repeat(5)),
  NON_ASCII("20 characters, 5 not ASCII", "имя用户");

  final String label;
  private final String prefix;

  Shape(String label, String prefix) {
    this.label = label;
    this.prefix = prefix;
  }

  String key(int number) {
    return prefix + HexFormat.of().toHexDigits(number * 0x9E3779B97F4A7C15L, 15);
  }

  int draw(SplittableRandom random, int keys) {
    return this == SKEWED
        ? (int) Math.pow(keys + 1, random.nextDouble()) - 1
        : random.nextInt(keys);
  }
}
