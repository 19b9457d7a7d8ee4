package io.floodweir;

import java.util.List;
import java.util.OptionalInt;

/**
 * The answer of {@link Limiter#checkAll}.
 *
 * @param refusedBy the index of the charge that refused with the longest wait, if any did
 * @param each a decision for each charge, in order. After a refusal none of them was charged, even
 *     those that say allowed.
 */
public record Decisions(OptionalInt refusedBy, List<Decision> each) {
  /** Whether every charge passed. */
  public boolean isAllowed() {
    return refusedBy.isEmpty();
  }
}
