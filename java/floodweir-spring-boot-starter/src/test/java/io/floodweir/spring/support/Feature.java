package io.floodweir.spring.support;

import java.util.Arrays;
import java.util.List;

/** A group of Spring's auto-configurations that stays off unless a test asks for it. */
public enum Feature {
  SECURITY(".security."),
  ACTUATOR(".actuate.", ".micrometer.", ".health."),
  GATEWAY(".cloud.gateway."),
  CLOUD(".cloud.");

  private final List<String> packages;

  Feature(String... packages) {
    this.packages = List.of(packages);
  }

  static List<Feature> neededBy(String autoConfiguration) {
    return Arrays.stream(values())
        .filter(feature -> feature.packages.stream().anyMatch(autoConfiguration::contains))
        .toList();
  }
}
