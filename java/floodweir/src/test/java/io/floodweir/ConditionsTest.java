package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class ConditionsTest {
  private static final String RULES =
      """
      floodweir:
        unless: header:x-bypass=9f86d081884c7d659a2f
        rules:
          api: {key: user+route, limit: 1/m, plans: {pro: 9/m}, unless: role=internal}
      """;

  private final Request request = new Request("GET", "/orders/1").route("/orders/{id}");

  @Test
  void explainShowsWhatAppliesAndChargesNothing() {
    try (Rules rules = Rules.of(RulesConfig.ofYaml(RULES))) {
      Explanation.Rule rule = rules.explain(request, new Identity().user("ann")).rules().get(0);
      assertThat(rule.keys()).containsExactly("user=ann&route=/orders/{id}");
      assertThat(List.of(rule.rule(), rule.cost(), rule.limits().size()))
          .isEqualTo(List.of("api", 1L, 1));
      assertThat(rules.explain(request, new Identity().plan("pro")).rules().get(0).plan())
          .contains("pro");
      assertThat(rules.check(request, new Identity().user("ann")).verdict().isAllowed()).isTrue();
      assertThat(rules.needs().roles() && rules.needs().route()).isTrue();
    }
  }

  @Test
  void explainNamesTheConditionAndMasksASecret() {
    try (Rules rules = Rules.of(RulesConfig.ofYaml(RULES))) {
      Identity staff = new Identity().user("ann").role("staff").role(null).role("internal");
      assertThat(rules.explain(request, staff).leftOut())
          .containsExactly(new Explanation.LeftOut("api", "`unless: role=internal` holds"));
      assertThat(rules.explain(request.header("X-Bypass", "9f86d081884c7d659a2f"), null).skipped())
          .contains("left out: the top-level `unless: header:x-bypass=***` holds");
      assertThat(rules.describe().unless()).containsExactly("header:x-bypass=***");
    }
  }
}
