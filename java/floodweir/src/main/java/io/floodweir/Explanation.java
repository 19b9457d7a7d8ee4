package io.floodweir;

import java.util.List;
import java.util.Optional;

/**
 * What would apply to a request. Secrets in keys and conditions are masked.
 *
 * @param client the client's address, behind any trusted proxies
 * @param readings the normalized forms of its path, one for each way that routers may read it
 * @param skipped why no rule applies, or why it is refused out of hand
 * @param rules the rules that apply
 * @param leftOut the rules that match, and that a condition keeps from applying
 */
public record Explanation(
    String client,
    List<String> readings,
    Optional<String> skipped,
    List<Rule> rules,
    List<LeftOut> leftOut) {

  /**
   * One rule that applies.
   *
   * @param rule its name
   * @param endpoint the pattern that matched
   * @param mode {@code enforce}, {@code soft} or {@code shadow}
   * @param keys the keys that are charged; none if {@code on-missing} skips the rule
   * @param plan the plan whose limits apply
   * @param limits the limits; none means unlimited
   * @param cost the request's cost
   */
  public record Rule(
      String rule,
      String endpoint,
      String mode,
      List<String> keys,
      Optional<String> plan,
      List<String> limits,
      long cost) {}

  /**
   * A rule that a condition keeps from applying.
   *
   * @param rule its name
   * @param reason the first test that left the request out
   */
  public record LeftOut(String rule, String reason) {}
}
