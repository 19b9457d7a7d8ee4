package io.floodweir.fleet;

import io.floodweir.Fleet;
import io.floodweir.Rules;
import io.floodweir.RulesConfig;
import io.floodweir.SharedDecision;
import io.floodweir.SharedLimiter;
import io.floodweir.Verdict;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The Java node. fleet.rs describes its arguments and commands. */
final class Node {
  private static final String KEY = "ключ🙂";
  private static final int CALLS = 400;

  private Node() {}

  public static void main(String[] arguments) throws IOException {
    try (Fleet fleet =
            Fleet.builder(arguments[0]).set("timeout", "10s").set("startup-wait", "30s").connect();
        Rules rules = Rules.of(RulesConfig.ofFile(Path.of(arguments[1])))) {
      new BufferedReader(new InputStreamReader(System.in))
          .lines()
          .forEach(command -> answer(command.split(" ", 2), fleet, rules));
    }
  }

  private static void answer(String[] command, Fleet fleet, Rules rules) {
    switch (command[0]) {
      case "alone" -> {
        try (SharedLimiter limiter = fleet.limiter(command[1], command[1])) {
          spend(() -> limiter.check(KEY), SharedDecision::isAllowed, SharedDecision::isDegraded);
        }
      }
      case "named" ->
          spend(
              () -> rules.acquire(command[1], KEY).future().join(),
              Verdict::isAllowed,
              Verdict::isDegraded);
      default ->
          System.out.println(fleet.stats().nodes() + (fleet.stats().breakerOpen() ? " 1" : " 0"));
    }
  }

  private static <T> void spend(Supplier<T> call, Predicate<T> allowed, Predicate<T> degraded) {
    List<T> calls = Stream.generate(call).limit(CALLS).toList();
    System.out.println(
        calls.stream().filter(allowed).count() + " " + calls.stream().filter(degraded).count());
  }
}
