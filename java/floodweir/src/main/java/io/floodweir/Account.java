package io.floodweir;

/**
 * One key of a rule or named limiter, and what the application knows of it. Null and empty values
 * are absent. {@link Rules#account} makes one from a caller's identity.
 *
 * @param key a limiter's key as it is. A rule's is written as in {@code tenant=acme}, or as a bare
 *     value of its first alternative.
 * @param plan a plan's name, or custom limits. Without it, a customer has the plan last used.
 * @param anchor the billing date. Without it, a window that is in use keeps its end.
 */
public record Account(String key, String plan, String anchor) {
  /** An account of which only the key is known. */
  public Account(String key) {
    this(key, null, null);
  }

  Frame putInto(Frame frame) {
    return frame.putOrEmpty(key).putOrEmpty(plan).putOrEmpty(anchor);
  }

  /** Leaves out the key, which may be a secret. */
  @Override
  public String toString() {
    return "Account[plan=" + plan + ", anchor=" + anchor + "]";
  }
}
