package io.floodweir;

import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * A set of rules as it was understood. It holds no secrets.
 *
 * @param rules those that apply to requests
 * @param limiters those that are reached by name
 * @param exclude the requests that no rule applies to
 * @param probes the health probes, which match only the rules that name their path
 * @param exempt the addresses that no rule applies to
 * @param unless the tests that take a request out of every rule
 * @param trustedProxies the peers whose forwarding header is believed
 * @param redis the address of Redis
 * @param stateFile the state file, and how often it is saved
 */
public record RulesDescription(
    List<Rule> rules,
    List<Rule> limiters,
    List<String> exclude,
    List<String> probes,
    List<String> exempt,
    List<String> unless,
    List<String> trustedProxies,
    Optional<String> redis,
    Optional<String> stateFile) {

  /**
   * One rule or named limiter.
   *
   * @param name its name
   * @param matches its patterns; none means every request
   * @param key the alternatives of its key
   * @param limits its limits; none means unlimited
   * @param plans the limits of each plan
   * @param mode {@code enforce}, {@code soft} or {@code shadow}
   * @param shared whether it is held in Redis
   * @param needsIdentity whether it waits for {@link Ticket#identify}
   * @param countStatus the statuses that keep the charge; none means all
   * @param settings its other settings, as text
   */
  public record Rule(
      String name,
      List<String> matches,
      List<String> key,
      List<String> limits,
      Map<String, List<String>> plans,
      String mode,
      boolean shared,
      boolean needsIdentity,
      List<Integer> countStatus,
      Map<String, String> settings) {}
}
