package io.floodweir.spring.request;

import io.floodweir.RulesDescription;
import io.floodweir.spring.RulesGuard;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.util.ClassUtils;

/** Refuses {@code route}, at start-up and in a reload, where the starter cannot find one. */
public final class RouteGuard implements RulesGuard, SmartInitializingSingleton {
  private static final Pattern IN_KEY = Pattern.compile("(^|\\+)route($|\\+)");
  private static final Pattern IN_TESTS = Pattern.compile("(^|, )route($|[=,])");

  private final Supplier<RulesDescription> inForce;
  private final Supplier<String> obstacle;

  /** {@code obstacle} gives the reason why requests have no route, or null if they have. */
  public RouteGuard(Supplier<RulesDescription> inForce, Supplier<String> obstacle) {
    this.inForce = inForce;
    this.obstacle = obstacle;
  }

  /** An obstacle if there is a bean of this class. A gateway's predicates may use up the body. */
  public static String gateway(ListableBeanFactory beans, String className) {
    ClassLoader loader = RouteGuard.class.getClassLoader();
    return ClassUtils.isPresent(className, loader)
            && beans.getBeanNamesForType(ClassUtils.resolveClassName(className, loader)).length > 0
        ? "Spring Cloud Gateway chooses its route after the rules have run"
        : null;
  }

  @Override
  public void afterSingletonsInstantiated() {
    check(inForce.get());
  }

  @Override
  public void check(RulesDescription rules) {
    String reason = usesRoute(rules) ? obstacle.get() : null;
    if (reason != null) {
      throw new IllegalArgumentException(
          "The rate limits use `route`, but " + reason + "; use `match` with `endpoint` instead");
    }
  }

  private static boolean usesRoute(RulesDescription rules) {
    Stream<String> tests =
        rules.rules().stream()
            .flatMap(rule -> Stream.of("when", "unless").map(rule.settings()::get))
            .filter(list -> list != null);
    return rules.rules().stream()
            .flatMap(rule -> rule.key().stream())
            .anyMatch(IN_KEY.asPredicate())
        || Stream.concat(tests, rules.unless().stream()).anyMatch(IN_TESTS.asPredicate());
  }
}
