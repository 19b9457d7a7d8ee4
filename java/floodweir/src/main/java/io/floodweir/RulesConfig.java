package io.floodweir;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/** The text of a {@code floodweir:} block. It is checked when {@link Rules} load it. Immutable. */
public final class RulesConfig {
  // Past the size at which the reader refuses a file, so that it is the one to say so.
  private static final int MOST_BYTES_READ = 16 << 20;

  private final byte[] yaml;
  private final String origin;
  private final List<Entry> entries;

  /**
   * One setting, as a properties file would hold it.
   *
   * @param name such as {@code floodweir.rules.api.limit[0]}; the first part is optional
   * @param value its text
   * @param origin where it was set, for error messages
   */
  public record Entry(String name, String value, String origin) {}

  /**
   * A setting that exists.
   *
   * @param name such as {@code rules.*.limit}
   * @param kind string, list, integer, number, boolean, duration, size or map
   * @param defaultValue its default
   * @param values the words that it takes, if there is a fixed set
   * @param description what it does
   */
  public record Setting(
      String name,
      String kind,
      Optional<String> defaultValue,
      List<String> values,
      String description) {}

  private RulesConfig(byte[] yaml, String origin, List<Entry> entries) {
    this.yaml = yaml;
    this.origin = origin;
    this.entries = entries;
  }

  /** YAML with a {@code floodweir:} block. Other top-level keys are left alone. */
  public static RulesConfig ofYaml(String text) {
    return ofYaml(text, "rules");
  }

  /** As {@link #ofYaml(String)}, with the name by which error messages call the text. */
  public static RulesConfig ofYaml(String text, String origin) {
    return new RulesConfig(
        text.getBytes(StandardCharsets.UTF_8), Objects.requireNonNull(origin, "origin"), null);
  }

  /** Reads a YAML file now. */
  public static RulesConfig ofFile(Path file) throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      return new RulesConfig(in.readNBytes(MOST_BYTES_READ), file.toString(), null);
    }
  }

  /** Flat settings, as a framework has them once it has resolved profiles and placeholders. */
  public static RulesConfig ofEntries(List<Entry> entries) {
    return new RulesConfig(null, null, List.copyOf(entries));
  }

  /** Every setting that exists. */
  public static List<Setting> schema() {
    return new Reply(Native.configSchema()).listOf(Setting.class);
  }

  /**
   * Checks the rules without loading them or connecting to anything.
   *
   * @throws InvalidRulesException if they have a mistake
   */
  public RulesDescription validate() {
    try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
      return InvalidRulesException.check(Native.configValidate(putInto(frame).address()))
          .as(RulesDescription.class);
    }
  }

  Frame putInto(Frame frame) {
    if (yaml != null) {
      return frame.put(true).put(yaml).put(origin);
    }
    frame.put(false).put(entries.size());
    for (Entry entry : entries) {
      frame.put(entry.name).putOrEmpty(entry.value).putOrEmpty(entry.origin);
    }
    return frame;
  }
}
