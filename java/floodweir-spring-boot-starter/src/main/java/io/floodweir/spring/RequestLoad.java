package io.floodweir.spring;

import java.util.concurrent.atomic.LongAdder;

/** How busy this service is, as the filters see it. Adaptive rules take their signals from here. */
public final class RequestLoad {
  private final LongAdder inFlight = new LongAdder();
  private final LongAdder waiting = new LongAdder();

  /** The requests that were let through and have not completed. */
  public long inFlight() {
    return Math.max(0, inFlight.sum());
  }

  /** The callers that are waiting for their reservation, or for Redis. */
  public long waiting() {
    return Math.max(0, waiting.sum());
  }

  /** Counts a request until {@link #requestEnded()}. */
  public void requestStarted() {
    inFlight.increment();
  }

  /** Undoes {@link #requestStarted()}. */
  public void requestEnded() {
    inFlight.decrement();
  }

  /** Counts a waiting caller until {@link #waitEnded()}. */
  public void waitStarted() {
    waiting.increment();
  }

  /** Undoes {@link #waitStarted()}. */
  public void waitEnded() {
    waiting.decrement();
  }
}
