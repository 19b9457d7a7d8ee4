package io.floodweir;

/**
 * A call's hold on the permits of a {@code concurrent} limit, or its refusal. Thread-safe.
 *
 * <pre>{@code
 * try (Permit permit = exports.tryPermit(tenant)) {
 *   if (permit.isAllowed()) { ... }
 * }
 * }</pre>
 *
 * <p>Only closing it releases them: the garbage collector does not. Under any other limit, the call
 * stays charged.
 */
public final class Permit implements AutoCloseable {
  private final Decision decision;

  Permit(Decision decision) {
    this.decision = decision;
  }

  /** Whether the call may go ahead. */
  public boolean isAllowed() {
    return decision.isAllowed();
  }

  /** The limiter's answer. */
  public Decision decision() {
    return decision;
  }

  /**
   * Releases the permits, once. It does nothing after a refusal, and is safe after the limiter has
   * closed.
   */
  @Override
  public void close() {
    decision.release();
  }
}
