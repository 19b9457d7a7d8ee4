package io.floodweir.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Needs a JVM of its own, in which the native library is not loaded yet. */
class StartupTest {
  @Test
  void aLibraryThatCannotLoadGetsAFailureAnalysisAndNoTrace(@TempDir Path folder)
      throws IOException {
    Process service =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-Dfloodweir.tmpdir=" + folder.resolve("missing"),
                "-cp",
                System.getProperty("java.class.path"),
                Main.class.getName())
            .redirectErrorStream(true)
            .start();
    assertThat(new String(service.getInputStream().readAllBytes()))
        .contains("APPLICATION FAILED TO START", "-Dfloodweir.tmpdir=", "floodweir.enabled=false")
        .doesNotContain("\tat ");
  }

  static final class Main {
    public static void main(String[] arguments) {
      TestApp.on(Stack.TOMCAT).yaml("floodweir.rules.r.limit: 1/h").start().close();
    }
  }
}
