package io.floodweir.spring.config;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.RulesConfig;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.context.properties.bind.DataObjectPropertyName;
import org.springframework.core.ResolvableType;
import org.yaml.snakeyaml.Yaml;

/** Holds what editors are told to the engine's own list of settings. */
class MetadataTest {
  private static final Path FILE =
      Path.of(System.getProperty("floodweir.root"), "java/floodweir-spring-boot-starter")
          .resolve("src/main/resources/META-INF/spring-configuration-metadata.json");

  @Test
  void theMetadataListsEverySettingOutsideTheMaps() throws IOException {
    Map<String, List<Map<String, Object>>> metadata = new Yaml().load(Files.readString(FILE));
    assertThat(metadata.get("properties"))
        .map(
            p ->
                p.get("name")
                    + "|"
                    + p.getOrDefault("defaultValue", "")
                    + "|"
                    + p.get("description"))
        .filteredOn(line -> !line.startsWith("floodweir.spring."))
        .containsExactlyInAnyOrderElementsOf(
            RulesConfig.schema().stream()
                .filter(s -> !s.name().contains("*") && !s.name().equals("redis"))
                .map(
                    s ->
                        "floodweir."
                            + s.name()
                            + "|"
                            + s.defaultValue().orElse("")
                            + "|"
                            + s.description())
                .toList());
  }

  @Test
  void theMetadataListsTheStartersOwnSettings() throws IOException {
    Map<String, List<Map<String, String>>> metadata = new Yaml().load(Files.readString(FILE));
    assertThat(metadata.get("properties"))
        .map(property -> property.get("name"))
        .filteredOn(name -> name.startsWith("floodweir.spring."))
        .containsExactlyInAnyOrderElementsOf(StarterSettings.NAMES);
  }

  @Test
  void theValueTypesOfTheMapsHaveEveryOtherSettingAndItsChoices() {
    List<String> settings = new ArrayList<>();
    collect("rules.*.", RuleProperties.class, settings);
    collect("limiters.*.", LimiterProperties.class, settings);
    assertThat(settings)
        .containsExactlyInAnyOrderElementsOf(
            RulesConfig.schema().stream()
                .filter(setting -> setting.name().contains("*"))
                .map(setting -> setting.name() + setting.values())
                .toList());
  }

  private static void collect(String prefix, Class<?> type, List<String> settings) {
    for (Method setter : type.getMethods()) {
      String name = prefix + DataObjectPropertyName.toDashedForm(setter.getName().substring(3));
      ResolvableType value = ResolvableType.forMethodParameter(setter, 0);
      Object[] choices =
          value.toClass().isEnum() ? value.toClass().getEnumConstants() : new Object[0];
      settings.add(
          name + Stream.of(choices).map(c -> c.toString().toLowerCase(Locale.ROOT)).toList());
      if (isNested(value)) {
        collect(name + ".", value.toClass(), settings);
      } else if (isNested(value.getGeneric(0))) {
        collect(name + "[].", value.getGeneric(0).toClass(), settings);
      }
    }
  }

  private static boolean isNested(ResolvableType type) {
    return type.toClass().isInterface() && type.toClass().isMemberClass();
  }
}
