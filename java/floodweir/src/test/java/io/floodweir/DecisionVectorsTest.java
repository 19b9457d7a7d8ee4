package io.floodweir;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.io.IOException;
import java.nio.file.Files;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

class DecisionVectorsTest {
  @TestFactory
  Stream<DynamicTest> everyRowGivesItsExactResult() throws IOException {
    var cases =
        Files.readAllLines(Support.ROOT.resolve("tests/vectors/decisions.tsv")).stream()
            .skip(1)
            .map(line -> List.of(line.split("\t")))
            .collect(groupingBy(row -> row.get(0), LinkedHashMap::new, toList()));
    assertThat(cases).isNotEmpty();
    return cases.entrySet().stream().map(c -> dynamicTest(c.getKey(), () -> run(c.getValue())));
  }

  private static void run(List<List<String>> rows) {
    ManualClock clock = new ManualClock(time(rows.get(0)));
    String limit = rows.get(0).get(1);
    try (Limiter byText = Support.on(clock, limit);
        Limiter byBytes = Support.on(clock, limit);
        Limiter byTry = Support.on(clock, limit)) {
      for (List<String> row : rows) {
        clock.set(time(row));
        String key = row.get(3);
        long cost = Long.parseLong(row.get(4));
        List<String> expected = row.subList(5, 10);
        assertThat(columns(byText.check(key, cost))).as("%s", row).isEqualTo(expected);
        assertThat(columns(byBytes.check(key.getBytes(UTF_8), cost))).isEqualTo(expected);
        assertThat(byTry.tryAcquire(key, cost)).isEqualTo(row.get(5).equals("allowed"));
      }
    }
  }

  private static Instant time(List<String> row) {
    return Instant.EPOCH.plusNanos(Long.parseLong(row.get(2)));
  }

  private static List<String> columns(Decision d) {
    return List.of(
        d.outcome().name().toLowerCase(Locale.ROOT).replace('_', '-'),
        "" + d.remaining(),
        d.retryAfter().map(wait -> "" + wait.toNanos()).orElse("-"),
        "" + d.resetAfter().toNanos(),
        "" + d.delay().toNanos());
  }
}
