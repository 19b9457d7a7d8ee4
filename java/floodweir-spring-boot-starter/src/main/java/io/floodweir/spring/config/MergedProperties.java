package io.floodweir.spring.config;

import io.floodweir.RulesConfig.Entry;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.regex.Pattern;
import org.springframework.boot.origin.Origin;
import org.springframework.boot.origin.OriginLookup;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.core.env.SystemEnvironmentPropertySource;

/**
 * The {@code floodweir} properties of several sources. A later source replaces a setting whole,
 * even a list. Settings keep the place where they first appeared, as the order of rules counts.
 */
final class MergedProperties {
  // Boot leaves it on the first name of a .properties file, usually read as Latin-1.
  private static final Pattern BYTE_ORDER_MARK = Pattern.compile("^(\uFEFF|\u00EF\u00BB\u00BF)");
  private static final Pattern NUMERIC_NAME =
      Pattern.compile("(^rules|^limiters|\\.plans)\\[(\\d+)]");

  private final Map<PropertyPath, List<Entry>> settings = new LinkedHashMap<>();
  private final ProcessSettings process = new ProcessSettings(settings.keySet());

  void override(EnumerablePropertySource<?> source) {
    Map<PropertyPath, List<Entry>> own = new LinkedHashMap<>();
    for (String key : source.getPropertyNames()) {
      nameOf(BYTE_ORDER_MARK.matcher(key).replaceFirst(""), source)
          .ifPresent(
              name ->
                  own.computeIfAbsent(PropertyPath.of(name), path -> new ArrayList<>())
                      .add(entry(name, key, source)));
    }
    settings.putAll(own);
  }

  List<Entry> entries() {
    List<Entry> entries = new ArrayList<>();
    settings.forEach(
        (path, values) -> {
          // As everywhere in Spring, a bare `rules:` in a profile takes nothing away.
          boolean isBareHeading =
              values.get(0).value().isEmpty() && settings.keySet().stream().anyMatch(path::isAbove);
          if (!isBareHeading) {
            entries.addAll(values);
          }
        });
    return entries;
  }

  private Optional<String> nameOf(String key, EnumerablePropertySource<?> source) {
    if (!PropertyPath.isOurs(key)) {
      return source instanceof SystemEnvironmentPropertySource
          ? process.ofVariable(key)
          : Optional.empty();
    }
    if (source.getName().equals(StandardEnvironment.SYSTEM_PROPERTIES_PROPERTY_SOURCE_NAME)) {
      return process.ofSystemProperty(key);
    }
    // Boot's YAML reader spells the rule or plan `404` like the index of a list.
    String name = key.substring(PropertyPath.PREFIX.length());
    return Optional.of(PropertyPath.PREFIX + NUMERIC_NAME.matcher(name).replaceAll("$1.$2"));
  }

  private static Entry entry(String name, String key, EnumerablePropertySource<?> source) {
    Origin origin = OriginLookup.getOrigin(source, key);
    return new Entry(
        name,
        Objects.toString(source.getProperty(key), ""),
        Objects.toString(origin, source.getName()));
  }
}
