package io.floodweir.spring.config;

import static io.floodweir.spring.config.PropertyPath.relaxed;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.floodweir.RulesConfig.Entry;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.springframework.core.io.Resource;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;

/** Refuses a name under {@code floodweir.spring} that the IDE metadata does not list. */
final class StarterSettings {
  private static final String METADATA = "classpath*:META-INF/spring-configuration-metadata.json";
  // The application need not have a JSON library.
  private static final Pattern NAME =
      Pattern.compile("\"name\":\\s*\"(floodweir\\.spring\\.[^\"]+)\"");
  private static final Pattern INDEX = Pattern.compile("(\\[\\d+]|\\.\\d+\\.?)$");

  private StarterSettings() {}

  static boolean owns(String name) {
    return PropertyPath.of(name).segments().indexOf("spring") == 0;
  }

  static void check(Entry entry) {
    String given = relaxed(INDEX.matcher(entry.name()).replaceFirst(""));
    for (String name : Listed.NAMES) {
      boolean isBareHeading = entry.value().isEmpty() && relaxed(name).startsWith(given);
      if (isBareHeading || relaxed(name).equals(given)) {
        return;
      }
    }
    throw new InvalidSettingException(
        entry.origin(),
        entry.name(),
        "unknown setting; use one of " + String.join(", ", Listed.NAMES));
  }

  /** Read on first use, which most applications never reach. */
  private static final class Listed {
    static final Set<String> NAMES = new TreeSet<>();

    static {
      var files = new PathMatchingResourcePatternResolver(StarterSettings.class.getClassLoader());
      try {
        for (Resource file : files.getResources(METADATA)) {
          NAME.matcher(file.getContentAsString(UTF_8))
              .results()
              .forEach(found -> NAMES.add(found.group(1)));
        }
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
