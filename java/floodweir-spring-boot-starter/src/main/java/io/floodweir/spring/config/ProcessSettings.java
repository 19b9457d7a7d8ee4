package io.floodweir.spring.config;

import static io.floodweir.spring.config.PropertyPath.PREFIX;
import static io.floodweir.spring.config.PropertyPath.relaxed;

import io.floodweir.RulesConfig;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;

/**
 * Finds the settings among environment variables and system properties. Others write there too
 * (Kubernetes sets {@code FLOODWEIR_REDIS_PORT} for a service of that name), so outside rules and
 * limiters an unknown name is only a warning.
 */
final class ProcessSettings {
  private static final Log LOG = LogFactory.getLog(ProcessSettings.class);
  private static final String VARIABLE_PREFIX = "floodweir_";
  private static final List<String> LOADER_PROPERTIES = List.of("library", "tmpdir");
  private static final Pattern PLACEHOLDER = Pattern.compile("\\*|\\[]");

  /** A setting's name, with {@code *} and {@code []}, and the variables that spell it. */
  private record Shape(String name, Pattern variable) {
    static Shape of(RulesConfig.Setting setting) {
      String name = setting.name() + (setting.name().endsWith(".plans") ? ".*" : "");
      String variable =
          name.replace("-", "_?").replace(".", "_").replace("*", "(.+?)").replace("[]", "_(\\d+)");
      return new Shape(name, Pattern.compile(variable + "(?:_(\\d+)_?)?"));
    }
  }

  private record Reading(Shape shape, Matcher parts) {
    int lengthOfRuleName() {
      return shape.name().contains("*") ? parts.group(1).length() : 0;
    }
  }

  private final Collection<PropertyPath> known;
  private final List<Shape> shapes = RulesConfig.schema().stream().map(Shape::of).toList();

  /** {@code known} is a live view of what other sources have set. */
  ProcessSettings(Collection<PropertyPath> known) {
    this.known = known;
  }

  Optional<String> ofSystemProperty(String key) {
    String first = PropertyPath.of(key).segments().stream().findFirst().orElse("");
    boolean isSetting =
        StarterSettings.owns(key)
            || shapes.stream().anyMatch(s -> relaxed(s.name().split("\\.")[0]).equals(first));
    return isSetting ? Optional.of(key) : ignore(key, first);
  }

  Optional<String> ofVariable(String key) {
    if (!key.regionMatches(true, 0, VARIABLE_PREFIX, 0, VARIABLE_PREFIX.length())) {
      return Optional.empty();
    }
    String words = key.substring(VARIABLE_PREFIX.length()).toLowerCase(Locale.ROOT);
    String first = words.split("_", 2)[0];
    // RULES_API_COSTS_0_MATCH is a cost of `api`, not the match of a rule `api-costs-0`.
    Optional<String> name =
        shapes.stream()
            .map(shape -> new Reading(shape, shape.variable().matcher(words)))
            .filter(reading -> reading.parts().matches())
            .min(Comparator.comparingInt(Reading::lengthOfRuleName))
            .map(this::spell);
    if (name.isPresent()) {
      return name;
    }
    return List.of("rules", "limiters", "spring").contains(first)
        ? Optional.of(PREFIX + words.replace('_', '.'))
        : ignore(key, first);
  }

  private String spell(Reading reading) {
    StringBuilder name = new StringBuilder(PREFIX);
    Matcher placeholder = PLACEHOLDER.matcher(reading.shape().name());
    int group = 1;
    while (placeholder.find()) {
      String text = reading.parts().group(group++);
      placeholder.appendReplacement(name, "");
      name.append(placeholder.group().equals("*") ? chosenName(name, text) : "[" + text + "]");
    }
    placeholder.appendTail(name);
    String index = reading.parts().group(group);
    return index == null ? name.toString() : name + "[" + index + "]";
  }

  /** A variable has neither dashes nor case, so FAILEDLOGINS means a file's `failed-logins`. */
  private String chosenName(CharSequence parentName, String text) {
    PropertyPath parent = PropertyPath.of(parentName.toString());
    return known.stream()
        .filter(parent::isAbove)
        .map(path -> path.segments().get(parent.segments().size()))
        .filter(name -> relaxed(name).equals(relaxed(text)))
        .findFirst()
        .orElse(text.replace('_', '-'));
  }

  private static Optional<String> ignore(String key, String first) {
    if (!LOADER_PROPERTIES.contains(first)) {
      LOG.warn(key + " is not a setting of Floodweir's rules, and is ignored");
    }
    return Optional.empty();
  }
}
