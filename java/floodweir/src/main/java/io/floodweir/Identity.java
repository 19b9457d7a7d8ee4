package io.floodweir;

import java.util.ArrayList;
import java.util.List;

/**
 * Who makes a request, as the application has verified it. Null and empty values are absent.
 *
 * <p>Never fill it straight from a header: a made-up name would get a fresh limit. It is not
 * thread-safe, and not kept after the call that it is given to.
 */
public final class Identity {
  static final Identity ANONYMOUS = new Identity();

  private String user;
  private String apiKey;
  private String tenant;
  private String plan;
  private String[] attrs;
  private String[] limits;
  private List<String> roles = List.of();

  /** An anonymous caller. */
  public Identity() {}

  /** The key part {@code user}. */
  public Identity user(String user) {
    this.user = user;
    return this;
  }

  /** The key part {@code api-key}. */
  public Identity apiKey(String apiKey) {
    this.apiKey = apiKey;
    return this;
  }

  /** The key part {@code tenant}. */
  public Identity tenant(String tenant) {
    this.tenant = tenant;
    return this;
  }

  /** Chooses among each rule's {@code plans}. */
  public Identity plan(String plan) {
    this.plan = plan;
    return this;
  }

  /** Adds one of the caller's roles, for conditions. */
  public Identity role(String role) {
    if (role != null) {
      roles = roles.isEmpty() ? new ArrayList<>() : roles;
      roles.add(role);
    }
    return this;
  }

  /** The key part or cost {@code attr:NAME}. A cost is given in decimal digits. */
  public Identity attr(String name, String value) {
    attrs = Pairs.add(attrs, name, value);
    return this;
  }

  /** This caller's custom limits for a rule: {@code 500/s, 10000/h} or {@code unlimited}. */
  public Identity limit(String rule, String limits) {
    this.limits = Pairs.add(this.limits, rule, limits);
    return this;
  }

  Frame putInto(Frame frame) {
    if (this == ANONYMOUS) {
      return frame.put(false);
    }
    frame.put(true).putOrEmpty(user).putOrEmpty(apiKey).putOrEmpty(tenant).putOrEmpty(plan);
    Pairs.put(frame, attrs);
    Pairs.put(frame, limits);
    frame.put(roles.size());
    for (int i = 0; i < roles.size(); i++) {
      frame.put(roles.get(i));
    }
    return frame;
  }
}
