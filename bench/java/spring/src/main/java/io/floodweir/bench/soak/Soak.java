package io.floodweir.bench.soak;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.floodweir.Rules;
import io.floodweir.Sample;
import io.floodweir.spring.RulesReloader;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.context.ConfigurableApplicationContext;

/**
 * Runs the Spring shop under changing keys, with two reloads a second. Fails unless native memory
 * stays flat and admissions match the limits. The heap is fixed and touched at start, so growth of
 * the process is native. Start it with {@code scripts/soak}.
 */
public final class Soak {
  private static final List<String> ALGORITHMS =
      List.of("gcra", "fixed-window", "sliding-counter", "sliding-log");

  // The shop's tables are made small, so that they are full early in the run.
  private static final String[] ARGUMENTS = {
    "--floodweir.rules.api.max-keys=1000",
    "--floodweir.rules.login.max-keys=200",
    "--floodweir.rules.failed-logins.max-keys=200",
    "--server.port=0",
    "--logging.level.root=warn",
    "--spring.main.banner-mode=off"
  };

  // Laid over the shop's own rules. One rule is new at each reload, and one changes its algorithm.
  private static final String RULES =
      """
      floodweir:
        trusted-proxies: 127.0.0.1
        rules:
          each-address: {limit: %d/s burst %d}
          api: {exempt: %s0/24}
          changing: {key: ip, limit: %s 100000/s, max-keys: 500}
          passing-%d: {key: ip, limit: sliding-log 100000/m}
      """;

  private record Memory(long tables, long process) {}

  private boolean failed;

  private Soak() {}

  public static void main(String[] arguments) throws Exception {
    Duration length = DurationStyle.detectAndParse(arguments[0]);
    if (length.toSeconds() < 60) {
      throw new IllegalArgumentException("Soak for 1m or more: a shorter run is all warm-up.");
    }
    Soak soak = new Soak();
    try (ConfigurableApplicationContext shop =
        new SpringApplicationBuilder(Class.forName("example.shop.ShopApplication"))
            .run(ARGUMENTS)) {
      soak.run(shop, length);
    }
    System.exit(soak.failed ? 1 : 0);
  }

  private void run(ConfigurableApplicationContext shop, Duration length) throws Exception {
    RulesReloader reloader = shop.getBean(RulesReloader.class);
    Rules rules = shop.getBean(Rules.class);
    reloader.reload(rulesOf(0));
    List<Memory> memory = new ArrayList<>();
    int reloads = 0;
    Traffic traffic = new Traffic(shop.getEnvironment().getProperty("local.server.port"));
    try (traffic) {
      long end = System.nanoTime() + length.toNanos();
      while (System.nanoTime() < end && traffic.isRunning()) {
        Thread.sleep(500);
        memory.add(new Memory(total(rules, "rate_limit_memory_bytes"), residentBytes()));
        reloader.reload(rulesOf(++reloads));
        if (reloads % 120 == 0) {
          System.err.println(traffic.sent() + " requests, " + memory.get(reloads - 1));
        }
      }
    }
    System.out.printf(
        "%n%d s, %d requests, %d reloads, %d keys dropped from full tables%n%n",
        length.toSeconds(), traffic.sent(), reloads, total(rules, "rate_limit_evicted_total"));
    System.out.println("| Check | Measured | Allowed | |\n|---|---|---|---|");
    traffic.checks().forEach(this::report);
    long refused = traffic.refused();
    report(new Check("refusals in the meters", blocked(rules), refused, refused));
    report(growth("key tables", memory.stream().map(Memory::tables).toList(), 256));
    report(growth("the process", memory.stream().map(Memory::process).toList(), 16 * 1024));
  }

  private static String rulesOf(int reload) {
    String algorithm = ALGORITHMS.get(reload % ALGORITHMS.size());
    return RULES.formatted(Traffic.RATE, Traffic.BURST, Traffic.PACED, algorithm, reload);
  }

  private static long total(Rules rules, String name) {
    return (long)
        rules.metrics().stream()
            .filter(s -> s.name().equals(name))
            .mapToDouble(Sample::value)
            .sum();
  }

  private static long blocked(Rules rules) {
    return (long)
        rules.metrics().stream()
            .filter(sample -> "blocked".equals(sample.labels().get("outcome")))
            .mapToDouble(Sample::value)
            .sum();
  }

  private static long residentBytes() throws IOException {
    String self = Long.toString(ProcessHandle.current().pid());
    try (var output = new ProcessBuilder("ps", "-o", "rss=", "-p", self).start().getInputStream()) {
      return 1024 * Long.parseLong(new String(output.readAllBytes(), UTF_8).strip());
    }
  }

  /** Compares the last quarter of the run with the second. The first is warm-up. */
  private static Check growth(String what, List<Long> bytes, long slackKib) {
    int quarter = bytes.size() / 4;
    long early = median(bytes.subList(quarter, 2 * quarter)) / 1024;
    long late = median(bytes.subList(3 * quarter, bytes.size())) / 1024;
    return new Check("KiB of %s, from %d".formatted(what, early), late, 0, early + slackKib);
  }

  private static long median(List<Long> values) {
    return values.stream().sorted().toList().get(values.size() / 2);
  }

  private void report(Check check) {
    boolean held = check.least() <= check.measured() && check.measured() <= check.most();
    failed |= !held;
    System.out.printf(
        "| %s | %d | %d to %d | %s |%n",
        check.name(), check.measured(), check.least(), check.most(), held ? "held" : "FAILED");
  }
}
