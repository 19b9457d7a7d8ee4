package io.floodweir.spring.config;

import static io.floodweir.spring.config.PropertyPath.relaxed;

import io.floodweir.RulesConfig.Entry;
import java.util.List;
import java.util.regex.Pattern;

/** Refuses a name under {@code floodweir.spring} that the starter does not have. */
final class StarterSettings {
  static final List<String> NAMES =
      List.of(
          "floodweir.spring.annotation.order",
          "floodweir.spring.claims.plan",
          "floodweir.spring.claims.tenant",
          "floodweir.spring.gateway.enabled",
          "floodweir.spring.identify-first",
          "floodweir.spring.login-paths",
          "floodweir.spring.ops.allow-reset",
          "floodweir.spring.ssl-bundle",
          "floodweir.spring.use-data-redis");

  private static final Pattern INDEX = Pattern.compile("(\\[\\d+]|\\.\\d+\\.?)$");

  private StarterSettings() {}

  static boolean owns(String name) {
    return PropertyPath.of(name).segments().indexOf("spring") == 0;
  }

  static void check(Entry entry) {
    String given = relaxed(INDEX.matcher(entry.name()).replaceFirst(""));
    for (String name : NAMES) {
      boolean isBareHeading = entry.value().isEmpty() && relaxed(name).startsWith(given);
      if (isBareHeading || relaxed(name).equals(given)) {
        return;
      }
    }
    throw new InvalidSettingException(
        entry.origin(), entry.name(), "unknown setting; use one of " + String.join(", ", NAMES));
  }
}
