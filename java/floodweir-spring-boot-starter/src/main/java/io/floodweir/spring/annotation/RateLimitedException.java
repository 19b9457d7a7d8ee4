package io.floodweir.spring.annotation;

import io.floodweir.Verdict;

/** A limiter refused a call. If it leaves a controller, the client gets the usual 429. */
public final class RateLimitedException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final transient Verdict verdict;

  /** Wraps a refusal. There is no stack trace, as refusals come in floods. */
  public RateLimitedException(Verdict verdict) {
    super(null, null, true, false);
    this.verdict = verdict;
  }

  /** The limiter, the reason, and the time to wait. */
  public Verdict verdict() {
    return verdict;
  }

  @Override
  public String getMessage() {
    return "Refused by a limiter: " + verdict;
  }
}
