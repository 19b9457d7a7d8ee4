package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ManualTest {
  /** From another package, and in a JVM whose every warning fails the test. */
  @Test
  void everyExampleCompilesAndRuns(@TempDir Path folder) throws Exception {
    List<String> examples =
        Pattern.compile("```java\\R(.*?)```", Pattern.DOTALL)
            .matcher(Files.readString(Support.ROOT.resolve("docs/java.md")))
            .results()
            .map(block -> "{\n" + block.group(1) + "}\n")
            .toList();
    assertThat(examples).isNotEmpty();
    String program =
        """
        import io.floodweir.*;
        import java.time.*;
        import java.util.*;

        class Examples {
          public static void main(String[] arguments) throws Exception {
            java.util.logging.Logger.getLogger("").setLevel(java.util.logging.Level.OFF);
            %s
            System.out.println("done");
          }
        }
        """
            .formatted(String.join("", examples));
    Path source = Files.writeString(folder.resolve("Examples.java"), program);
    try (RedisServer redis = new RedisServer(folder)) {
      ProcessBuilder java = Support.java(Support.THIS_JDK, source.toString());
      java.environment().put("REDIS_URL", redis.url());
      assertThat(Support.output(java)).isEqualTo("done");
    }
  }
}
