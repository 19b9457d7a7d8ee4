package io.floodweir.spring.config;

import java.util.List;

/** The settings of one of the {@code rules}, for editors: a limiter's, and those of requests. */
public interface RuleProperties extends LimiterProperties {
  /** The requests that the rule covers, as {@code [METHOD] PATTERN}. */
  void setMatch(List<String> match);

  /** Patterns of requests that this rule leaves out. */
  void setExclude(List<String> exclude);

  /** Client addresses and ranges that this rule leaves out. */
  void setExempt(List<String> exempt);

  /** Tests, as {@code PART} or {@code PART=VALUE}, that must all hold for the rule to apply. */
  void setWhen(List<String> when);

  /** Tests, as {@code PART} or {@code PART=VALUE}, of which any leaves a request out. */
  void setUnless(List<String> unless);

  /** Whom to count: the first alternative that the request has. */
  void setKey(List<String> key);

  /** What to do with a request that has no alternative of the key. */
  void setOnMissing(OnMissing onMissing);

  /** The attribute, as {@code attr:NAME}, that has each customer's billing date. */
  void setAnchor(String anchor);

  /** Costs by pattern; the first that matches applies. */
  void setCosts(List<Cost> costs);

  interface Cost {
    /** The requests that have this cost, as {@code [METHOD] PATTERN}. */
    void setMatch(List<String> match);

    /** A number, or {@code attr:NAME}. */
    void setCost(String cost);
  }

  enum OnMissing {
    IP,
    SKIP
  }
}
