package io.floodweir;

import java.time.Duration;
import java.time.Instant;

/**
 * A clock that moves only when it is told to, for tests. Thread-safe, and needs no closing.
 *
 * <p>Decisions follow it. A caller that is delayed still sleeps in real time.
 */
public final class ManualClock {
  private static final Instant LAST = Instant.EPOCH.plusNanos(Long.MAX_VALUE);

  private final Handle handle;

  /** A clock that stands at {@code start}, which is between 1970 and 2262. */
  public ManualClock(Instant start) {
    handle = new Handle("This clock", Native.clockNew(nanos(start)), Native::clockFree);
  }

  /** Moves the clock to {@code time}. */
  public void set(Instant time) {
    long nanos = nanos(time);
    handle.run(clock -> Native.clockSet(clock, nanos));
  }

  /** Moves the clock forward. */
  public void advance(Duration step) {
    long nanos = Arguments.nanos("step", step);
    nanos(now().plusNanos(nanos));
    handle.run(clock -> Native.clockAdvance(clock, nanos));
  }

  /** Where the clock stands. */
  public Instant now() {
    return Instant.EPOCH.plusNanos(handle.call(Native::clockNow));
  }

  /**
   * Sets the wall clock, as an operator would. No time passes, so only calendar and fixed windows
   * notice. It keeps its distance from {@link #now} when the clock moves on.
   */
  public void setWallTime(Instant time) {
    long nanos = nanos(time);
    handle.run(clock -> Native.clockSetWall(clock, nanos));
  }

  /** What the wall clock shows: {@link #now}, unless it has been set. */
  public Instant wallTime() {
    return Instant.EPOCH.plusNanos(handle.call(Native::clockWall));
  }

  /** Starts a call that is given this clock's {@link #address}. Null is the system clock. */
  static Frame enter(ManualClock clock) {
    return clock == null ? Frames.claim(Frames.NO_HANDLE) : clock.handle.enter();
  }

  static long address(ManualClock clock) {
    return clock == null ? 0 : clock.handle.address;
  }

  private static long nanos(Instant time) {
    if (time.isBefore(Instant.EPOCH) || time.isAfter(LAST)) {
      throw new IllegalArgumentException("A clock goes from 1970 to 2262, and not to " + time);
    }
    return Duration.between(Instant.EPOCH, time).toNanos();
  }

  @Override
  public String toString() {
    return "ManualClock[" + now() + "]";
  }
}
