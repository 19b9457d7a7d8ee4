package io.floodweir.spring.support;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;

/** A page of the manual, so that tests run the examples that users read. */
public record Manual(String text) {
  public static final Path ROOT = Path.of(System.getProperty("floodweir.root")).normalize();

  public static Manual page(String name) {
    return new Manual(read(ROOT.resolve("docs").resolve(name)));
  }

  public static String read(Path file) {
    try {
      return Files.readString(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public List<String> blocks(String language) {
    return Pattern.compile("(?ms)^```" + language + "\n(.*?)^```")
        .matcher(text)
        .results()
        .map(block -> block.group(1))
        .toList();
  }

  public String block(String language, int index) {
    return blocks(language).get(index);
  }
}
