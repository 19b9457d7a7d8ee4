package io.floodweir.spring.ops;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.RulesConfig;
import io.floodweir.spring.support.Manual;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ManualExamplesTest {
  private static String squeezed(String code) {
    return code.replaceAll("\\s+", "");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "annotation.md",
        "gateway.md",
        "operations.md",
        "guide.md",
        "migrating.md",
        "recipes.md"
      })
  void rulesLoadAndJavaIsQuotedFromATest(String name) throws IOException {
    Manual page = Manual.page(name);
    assertThat(page.blocks("yaml")).isNotEmpty();
    for (String yaml : page.blocks("yaml")) {
      RulesConfig.ofYaml(yaml, name).validate();
    }
    List<String> tests;
    try (Stream<Path> files =
        Files.walk(Manual.ROOT.resolve("java/floodweir-spring-boot-starter/src/test/java"))) {
      tests = files.filter(Files::isRegularFile).map(f -> squeezed(Manual.read(f))).toList();
    }
    for (String java : page.blocks("java")) {
      assertThat(tests.stream().anyMatch(test -> test.contains(squeezed(java)))).as(java).isTrue();
    }
  }
}
