package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;

final class Support {
  static final Path ROOT = Path.of(System.getProperty("floodweir.root", "../.."));
  static final Path THIS_JDK = Path.of(System.getProperty("java.home"));
  static final Instant START = Instant.ofEpochSecond(1_798_848_000);
  static final Duration HOUR = Duration.ofHours(1);

  private Support() {}

  static Limiter frozen(String limit) {
    return on(new ManualClock(START), limit);
  }

  static Limiter on(ManualClock clock, String limit) {
    return Limiter.builder(Limit.parse(limit)).clock(clock).build();
  }

  /** Rules on a frozen clock, from the inside of a {@code floodweir:} block in flow style. */
  static Rules rules(String block) {
    return Rules.builder(config(block)).clock(new ManualClock(START)).build();
  }

  static RulesConfig config(String block) {
    return RulesConfig.ofYaml("floodweir: {" + block + "}");
  }

  static Request get(String path) {
    return new Request("GET", path).peer("192.0.2.1");
  }

  static void eventually(String what, BooleanSupplier condition) throws InterruptedException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(90);
    while (!condition.getAsBoolean()) {
      assertThat(System.nanoTime() - deadline).as("time left for " + what).isNegative();
      Thread.sleep(5);
    }
  }

  /** Starts the task on all threads at once, and adds up what they return. */
  static long race(int threads, Callable<Long> task) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      CyclicBarrier start = new CyclicBarrier(threads);
      List<Future<Long>> results = new ArrayList<>();
      for (int i = 0; i < threads; i++) {
        results.add(
            pool.submit(
                () -> {
                  start.await();
                  return task.call();
                }));
      }
      long sum = 0;
      for (Future<Long> result : results) {
        sum += result.get();
      }
      return sum;
    } finally {
      pool.shutdownNow();
    }
  }

  /** The bytes that this thread allocates for each run of the task, once it is warm. */
  static double garbage(Runnable task) {
    var threads =
        (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
    int runs = 5000;
    long least = Long.MAX_VALUE;
    for (int round = 0; round < 3; round++) {
      long before = threads.getCurrentThreadAllocatedBytes();
      for (int i = 0; i < runs; i++) {
        task.run();
      }
      least = Math.min(least, threads.getCurrentThreadAllocatedBytes() - before);
    }
    return (double) least / runs;
  }

  static ProcessBuilder java(Path jdk, String... arguments) {
    List<String> command = new ArrayList<>();
    command.add(jdk.resolve("bin/java").toString());
    command.addAll(List.of("-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"));
    command.addAll(List.of("--enable-native-access=ALL-UNNAMED", "-ea"));
    command.addAll(
        List.of("-cp", classes(Limiter.class) + java.io.File.pathSeparator + classes(Child.class)));
    command.addAll(List.of(arguments));
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().remove("JAVA_TOOL_OPTIONS");
    return builder;
  }

  /** All that a JVM prints, warnings of -Xcheck:jni included, by the time it exits by itself. */
  static String output(ProcessBuilder java) throws IOException, InterruptedException {
    Path log = Files.createTempFile("floodweir-child", ".log");
    Process process = java.redirectOutput(log.toFile()).start();
    try {
      assertThat(process.waitFor(5, TimeUnit.MINUTES)).as("the JVM exits").isTrue();
      return Files.readString(log).strip();
    } finally {
      process.destroyForcibly();
      Files.delete(log);
    }
  }

  static Path classes(Class<?> type) {
    return Path.of(
        java.net.URI.create(type.getProtectionDomain().getCodeSource().getLocation().toString()));
  }

  /** An installed JDK that has virtual threads, or null. */
  static Path newerJdk() throws IOException {
    if (Runtime.version().feature() >= 21) {
      return THIS_JDK;
    }
    try (Stream<Path> siblings = Files.list(THIS_JDK.getParent())) {
      for (Path jdk : siblings.sorted().toList()) {
        Path release = jdk.resolve("release");
        if (Files.exists(release)
            && Files.readString(release).matches("(?s).*JAVA_VERSION=\"(2[1-9]|[3-9]\\d).*")) {
          return jdk;
        }
      }
    }
    return null;
  }
}
