package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Holds the metadata for GraalVM to the code. It builds no image. */
class NativeImageTest {
  private static final Path CLASSES = Support.classes(Limiter.class);

  private static JsonNode metadata(String file) throws IOException {
    Path folder = CLASSES.resolve("META-INF/native-image/io.floodweir/floodweir");
    return new ObjectMapper().readTree(folder.resolve(file).toFile());
  }

  private static List<Path> filesIn(Path folder) throws IOException {
    try (Stream<Path> files = Files.walk(folder)) {
      return files.filter(Files::isRegularFile).toList();
    }
  }

  @Test
  void theLibraryIsIncluded() throws IOException {
    String library = System.mapLibraryName("floodweir_jni");
    String path = "io/floodweir/native/" + NativeLoader.platform() + "/" + library;
    assertThat(CLASSES.resolve(path)).exists();
    assertThat(path).matches(metadata("resource-config.json").findValue("pattern").asText());
  }

  @Test
  void everyClassThatRustNamesIsListed() throws IOException {
    List<String> named = new ArrayList<>();
    for (Path source : filesIn(Support.ROOT.resolve("ffi-jni/src"))) {
      Pattern.compile("\"((java|io)/[\\w/$]+)\"")
          .matcher(Files.readString(source))
          .results()
          .forEach(found -> named.add(found.group(1).replace('/', '.')));
    }
    assertThat(metadata("jni-config.json"))
        .map(entry -> entry.get("name").asText())
        .hasSameElementsAs(named);
  }

  @Test
  void everyRecordThatRustCouldFillIsListed() throws Exception {
    List<String> records = new ArrayList<>(List.of(Event.class.getName(), Frame.class.getName()));
    for (Path file : filesIn(CLASSES.resolve("io/floodweir"))) {
      String name = file.getFileName().toString();
      if (name.matches("[\\w$]+\\.class")) {
        Class<?> type = Class.forName("io.floodweir." + name.replace(".class", ""));
        if (type.isRecord() && Modifier.isPublic(type.getModifiers())) {
          records.add(type.getName());
        }
      }
    }
    assertThat(metadata("reflect-config.json"))
        .map(entry -> entry.get("name").asText())
        .as("the names in reflect-config.json")
        .hasSameElementsAs(records);
  }
}
