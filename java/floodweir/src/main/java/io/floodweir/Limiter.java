package io.floodweir;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Holds one {@link Limit} for each of many keys, in bounded native memory. Thread-safe.
 *
 * <pre>{@code
 * try (Limiter limiter = Limiter.of("100/s burst 200")) {
 *   if (limiter.tryAcquire("user:42")) { ... }
 * }
 * }</pre>
 *
 * <p>A call that is not allowed changes nothing. Cost 0 is allowed unless the key is paused.
 */
public final class Limiter implements AutoCloseable {
  private final Handle handle;
  private final Set<Wait> waits = ConcurrentHashMap.newKeySet();

  private Limiter(long address) {
    handle = new Handle("This limiter", address, Native::limiterFree);
  }

  /** A limiter with default settings, from a spelling that {@link Limit#parse} reads. */
  public static Limiter of(String limit) {
    return of(Limit.parse(limit));
  }

  /** A limiter with default settings. */
  public static Limiter of(Limit limit) {
    return builder(limit).build();
  }

  /** Starts a limiter with settings of its own. */
  public static Builder builder(Limit limit) {
    return new Builder(limit);
  }

  /** Charges the key 1 if that passes. */
  public boolean tryAcquire(String key) {
    return tryAcquire(key, 1);
  }

  /**
   * Charges the key if the cost passes. This allocates nothing. It cannot tell a leaky bucket's
   * delay: use {@link #check(String, long)} or {@link #acquire(String, long, Duration)} for that.
   *
   * @throws IllegalArgumentException in place of taking a permit, which it could not release
   */
  public boolean tryAcquire(String key, long cost) {
    try (Frame frame = handle.enter()) {
      return Native.tryAcquire(handle.address, frame.put(key).address(), Arguments.cost(cost));
    }
  }

  /** As {@link #tryAcquire(String)}. */
  public boolean tryAcquire(byte[] key) {
    return tryAcquire(key, 1);
  }

  /** As {@link #tryAcquire(String, long)}. */
  public boolean tryAcquire(byte[] key, long cost) {
    try (Frame frame = handle.enter()) {
      return Native.tryAcquire(handle.address, frame.put(key).address(), Arguments.cost(cost));
    }
  }

  /** Charges the key 1 if that passes, and tells how the key stands. */
  public Decision check(String key) {
    return check(key, 1);
  }

  /** Charges the key if the cost passes, and tells how the key stands. */
  public Decision check(String key, long cost) {
    try (Frame frame = decide(key, cost)) {
      return new LocalDecision(handle, frame);
    }
  }

  /**
   * Returns the frame with the decision in it. Apart from this, {@code check} is small enough to be
   * inlined, so the JIT can keep the decision off the heap and drop the figures that nobody reads.
   */
  private Frame decide(String key, long cost) {
    Frame frame = handle.enter();
    try {
      Native.check(handle.address, frame.put(key).address(), Arguments.cost(cost));
      return frame;
    } catch (RuntimeException | Error e) {
      frame.close();
      throw e;
    }
  }

  /** As {@link #check(String)}. */
  public Decision check(byte[] key) {
    return check(key, 1);
  }

  /** As {@link #check(String, long)}. */
  public Decision check(byte[] key, long cost) {
    try (Frame frame = handle.enter()) {
      Native.check(handle.address, frame.put(key).address(), Arguments.cost(cost));
      return new LocalDecision(handle, frame);
    }
  }

  /**
   * As {@link #check(String, long)}, for a key with its own billing date. That replaces a calendar
   * limit's {@code from} and {@code in}, unless it is null.
   */
  public Decision check(String key, long cost, Anchor anchor) {
    if (anchor == null) {
      return check(key, cost);
    }
    try (Frame frame = handle.enter()) {
      Native.checkAnchored(
          handle.address, frame.put(key).address(), Arguments.cost(cost), Anchor.bits(anchor));
      return new LocalDecision(handle, frame);
    }
  }

  /** As {@link #check(String, long, Anchor)}. */
  public Decision check(byte[] key, long cost, Anchor anchor) {
    if (anchor == null) {
      return check(key, cost);
    }
    try (Frame frame = handle.enter()) {
      Native.checkAnchored(
          handle.address, frame.put(key).address(), Arguments.cost(cost), Anchor.bits(anchor));
      return new LocalDecision(handle, frame);
    }
  }

  /**
   * Charges each key 1 if that passes, in order and each by itself, and says which passed. The
   * results are those of {@link #tryAcquire(String)}, also where a key repeats, in less time. A
   * null key or a negative cost charges nothing.
   *
   * @throws IllegalArgumentException in place of taking permits, which it could not release
   */
  public boolean[] tryAcquireMany(List<String> keys) {
    return new ManyKeys(keys.toArray()).tryAcquire(handle);
  }

  /** As {@link #tryAcquireMany(List)}, with one cost for each key. */
  public boolean[] tryAcquireMany(List<String> keys, long[] costs) {
    return new ManyKeys(keys.toArray(), costs).tryAcquire(handle);
  }

  /** As {@link #tryAcquireMany(List)}. */
  public boolean[] tryAcquireMany(byte[][] keys) {
    return new ManyKeys(keys).tryAcquire(handle);
  }

  /** As {@link #tryAcquireMany(List, long[])}. */
  public boolean[] tryAcquireMany(byte[][] keys, long[] costs) {
    return new ManyKeys(keys, costs).tryAcquire(handle);
  }

  /** As {@link #tryAcquireMany(List)}, but gives each whole decision, and may take permits. */
  public List<Decision> checkMany(List<String> keys) {
    return new ManyKeys(keys.toArray()).check(handle);
  }

  /** As {@link #checkMany(List)}, with one cost for each key. */
  public List<Decision> checkMany(List<String> keys, long[] costs) {
    return new ManyKeys(keys.toArray(), costs).check(handle);
  }

  /** As {@link #checkMany(List)}. */
  public List<Decision> checkMany(byte[][] keys) {
    return new ManyKeys(keys).check(handle);
  }

  /** As {@link #checkMany(List, long[])}. */
  public List<Decision> checkMany(byte[][] keys, long[] costs) {
    return new ManyKeys(keys, costs).check(handle);
  }

  /** The outcome that a check would have, with the key's figures as they stand. Charges nothing. */
  public Decision peek(String key, long cost) {
    return peek(Key.of(key), cost);
  }

  /** As {@link #peek(String, long)}. */
  public Decision peek(byte[] key, long cost) {
    return peek(Key.of(key), cost);
  }

  private Decision peek(Key key, long cost) {
    try (Frame frame = handle.enter()) {
      Native.peek(handle.address, key.putInto(frame).address(), Arguments.cost(cost));
      return new LocalDecision(handle, frame);
    }
  }

  /**
   * Waits up to {@code maxWait} for the cost to pass. A wait that cannot succeed in that time is
   * refused at once. Callers are served in order, and a pause holds them.
   *
   * @throws InterruptedException after giving the reservation back, if nobody has queued behind it
   */
  public Decision acquire(String key, long cost, Duration maxWait) throws InterruptedException {
    return new Wait(handle, waits).block(Key.of(key), cost, maxWait);
  }

  /** As {@link #acquire(String, long, Duration)}. */
  public Decision acquire(byte[] key, long cost, Duration maxWait) throws InterruptedException {
    return new Wait(handle, waits).block(Key.of(key), cost, maxWait);
  }

  /**
   * As {@link #acquire(String, long, Duration)}, without holding a thread. Cancelling the future
   * gives the reservation back.
   */
  public CompletableFuture<Decision> acquireAsync(String key, long cost, Duration maxWait) {
    return new Wait(handle, waits).future(Key.of(key), cost, maxWait);
  }

  /** As {@link #acquireAsync(String, long, Duration)}. */
  public CompletableFuture<Decision> acquireAsync(byte[] key, long cost, Duration maxWait) {
    return new Wait(handle, waits).future(Key.of(key), cost, maxWait);
  }

  /** Takes one permit of a {@code concurrent} limit, if one is free. */
  public Permit tryPermit(String key) {
    return new Permit(check(key, 1));
  }

  /**
   * Waits up to {@code maxWait} for so many permits, as {@link #acquire(String, long, Duration)}
   * does.
   */
  public Permit awaitPermit(String key, long permits, Duration maxWait)
      throws InterruptedException {
    return new Permit(acquire(key, permits, maxWait));
  }

  /** The guard for the permits of any of this limiter's decisions. */
  public Permit hold(Decision decision) {
    decision.checkIssuer(handle);
    return new Permit(decision);
  }

  /** What the key has used, by its billing date unless that is null. Charges nothing. */
  public Usage usage(String key, Anchor anchor) {
    return usage(Key.of(key), anchor);
  }

  /** As {@link #usage(String, Anchor)}. */
  public Usage usage(byte[] key, Anchor anchor) {
    return usage(Key.of(key), anchor);
  }

  private Usage usage(Key key, Anchor anchor) {
    try (Frame frame = handle.enter()) {
      return new Reply(
              Native.usage(handle.address, key.putInto(frame).address(), Anchor.bits(anchor)))
          .as(Usage.class);
    }
  }

  /**
   * Adds an amount to the key's current calendar or fixed window, even past the capacity. It lapses
   * with the window. The billing date may be null.
   *
   * @throws IllegalArgumentException under any other limit, or if there is no room for it
   */
  public void grant(String key, long amount, Anchor anchor) {
    grant(Key.of(key), amount, anchor);
  }

  /** As {@link #grant(String, long, Anchor)}. */
  public void grant(byte[] key, long amount, Anchor anchor) {
    grant(Key.of(key), amount, anchor);
  }

  private void grant(Key key, long amount, Anchor anchor) {
    Arguments.notNegative("amount", amount);
    try (Frame frame = handle.enter()) {
      Native.grant(handle.address, key.putInto(frame).address(), amount, Anchor.bits(anchor));
    }
  }

  /**
   * Holds the key's calls, queued ones included, for up to 366 days. Pauses overlap, and do not add
   * up.
   */
  public void pause(String key, Duration length) {
    pause(Key.of(key), length);
  }

  /** As {@link #pause(String, Duration)}. */
  public void pause(byte[] key, Duration length) {
    pause(Key.of(key), length);
  }

  private void pause(Key key, Duration length) {
    long nanos = Arguments.nanos("length", length);
    try (Frame frame = handle.enter()) {
      Native.pause(handle.address, key.putInto(frame).address(), nanos);
    }
  }

  /** What is left of the key's pause. */
  public Optional<Duration> pausedFor(String key) {
    return pausedFor(Key.of(key));
  }

  /** As {@link #pausedFor(String)}. */
  public Optional<Duration> pausedFor(byte[] key) {
    return pausedFor(Key.of(key));
  }

  private Optional<Duration> pausedFor(Key key) {
    try (Frame frame = handle.enter()) {
      return new Reply(Native.pausedFor(handle.address, key.putInto(frame).address()))
          .optional(Reply::duration);
    }
  }

  /**
   * Writes every key's count, debt, grant and pause to a file, for {@link Builder#load}. Calls go
   * on meanwhile. The file is replaced in one step, and only its owner can read it.
   */
  public void save(Path file) throws IOException {
    try (Frame frame = handle.enter()) {
      new Reply(Native.save(handle.address, frame.put(file.toFile().getPath()).address()))
          .orIoError();
    }
  }

  /** Describes a call to this limiter, for {@link #checkAll}. */
  public Charge charge(String key, long cost) {
    return new Charge(handle, Key.of(key), cost, 0);
  }

  /** As {@link #charge(String, long)}. */
  public Charge charge(byte[] key, long cost) {
    return new Charge(handle, Key.of(key), cost, 0);
  }

  /** Makes all of these charges, on any limiters and keys, or none of them. Atomic. */
  public static Decisions checkAll(Charge... charges) {
    return Charge.decide(charges, false);
  }

  /** What {@link #checkAll} would answer. Charges nothing. */
  public static Decisions peekAll(Charge... charges) {
    return Charge.decide(charges, true);
  }

  /**
   * Gives a decision's charge back, never past the capacity nor into a later window. It does
   * nothing for a decision that was not charged, or was refunded or settled before.
   */
  public void refund(Decision decision) {
    if (decision.spend(handle)) {
      try (Frame frame = handle.enter()) {
        Native.refund(handle.address, decision.putReceipt(frame).address());
      }
    }
  }

  /**
   * Replaces a decision's estimated cost with the actual one. Less is refunded. More is charged
   * now, and an overdraft becomes debt. Like a refund, it works once.
   */
  public void settle(Decision decision, long actualCost) {
    Arguments.cost(actualCost);
    if (decision.spend(handle)) {
      try (Frame frame = handle.enter()) {
        Native.settle(handle.address, decision.putReceipt(frame).address(), actualCost);
      }
    }
  }

  /** Forgets what the key has used, drops its grant and ends its pause. */
  public void reset(String key) {
    reset(Key.of(key));
  }

  /** As {@link #reset(String)}. */
  public void reset(byte[] key) {
    reset(Key.of(key));
  }

  private void reset(Key key) {
    try (Frame frame = handle.enter()) {
      Native.reset(handle.address, key.putInto(frame).address());
    }
  }

  /** Adopts the figures of a decision that was made elsewhere, erring toward refusing. */
  public void setState(String key, long remaining, Duration resetAfter) {
    setState(Key.of(key), remaining, resetAfter);
  }

  /** As {@link #setState(String, long, Duration)}. */
  public void setState(byte[] key, long remaining, Duration resetAfter) {
    setState(Key.of(key), remaining, resetAfter);
  }

  private void setState(Key key, long remaining, Duration resetAfter) {
    Arguments.notNegative("remaining", remaining);
    long nanos = Arguments.nanos("resetAfter", resetAfter);
    try (Frame frame = handle.enter()) {
      Native.setState(handle.address, key.putInto(frame).address(), remaining, nanos);
    }
  }

  /** The limit in force. */
  public Limit limit() {
    return new Limit(handle.call(Native::limit));
  }

  /** Changes the limit while calls go on. Keys keep what they have used. */
  public void setLimit(Limit limit) {
    try (Frame frame = handle.enter()) {
      Native.setLimit(handle.address, frame.put(limit.toString()).address());
    }
  }

  /** The share of the limit that passes, 1 by default. */
  public double scale() {
    return handle.call(Native::scale);
  }

  /** Lets only a share of the limit pass, from 0 to 1, as when shedding load. */
  public void setScale(double scale) {
    handle.run(limiter -> Native.setScale(limiter, scale));
  }

  /** Counts since the limiter was made. */
  public LimiterStats stats() {
    return handle.reply(Native::stats).as(LimiterStats.class);
  }

  /** A sample of the most denied keys, highest first: at most 64, with names cut to 128 bytes. */
  public List<KeyCount> mostDenied() {
    return handle.reply(Native::mostDenied).listOf(KeyCount.class);
  }

  /**
   * Frees the limiter's memory before it returns. Calls that are under way finish, and later ones
   * throw {@link IllegalStateException}, as do those that wait, once they wake. A limiter that is
   * never closed is freed once it has been garbage collected.
   */
  @Override
  public void close() {
    handle.close(limiter -> waits.forEach(Wait::free));
  }

  /** The settings of a {@link Limiter}. */
  public static final class Builder {
    private final Limit limit;
    private long maxKeys = Arguments.UNSET;
    private long maxMemory = Arguments.UNSET;
    private OnFull onFull = OnFull.EVICT;
    private ManualClock clock;

    private Builder(Limit limit) {
      this.limit = Objects.requireNonNull(limit, "limit");
    }

    /** About how many keys whose usage still counts are kept. The default is 1,000,000. */
    public Builder maxKeys(long maxKeys) {
      this.maxKeys = Arguments.notNegative("maxKeys", maxKeys);
      return this;
    }

    /** The native memory at which the limiter acts as full, even below {@link #maxKeys}. */
    public Builder maxMemory(long bytes) {
      this.maxMemory = Arguments.notNegative("maxMemory", bytes);
      return this;
    }

    /** What happens to a new key when there is no room. The default is {@link OnFull#EVICT}. */
    public Builder onFull(OnFull onFull) {
      this.onFull = Objects.requireNonNull(onFull, "onFull");
      return this;
    }

    /** Replaces the system clock. */
    public Builder clock(ManualClock clock) {
      this.clock = Objects.requireNonNull(clock, "clock");
      return this;
    }

    /** Makes the limiter. */
    public Limiter build() {
      // Only a file can make the result an error.
      Reply made = make(null);
      made.flag();
      return new Limiter(made.number());
    }

    /**
     * Makes the limiter with the keys that {@link Limiter#save} wrote, or with none if there is no
     * file. Time has passed for them since.
     *
     * @throws IOException if the file is damaged or cannot be read. It is left as it is.
     */
    public Limiter load(Path file) throws IOException {
      return new Limiter(make(file.toFile().getPath()).orIoError().number());
    }

    private Reply make(String file) {
      try (Frame frame = ManualClock.enter(clock)) {
        long texts = frame.put(limit.toString()).put(file != null).putOrEmpty(file).address();
        boolean refuse = onFull == OnFull.REFUSE;
        return new Reply(
            Native.limiterNew(texts, maxKeys, maxMemory, refuse, ManualClock.address(clock)));
      }
    }
  }
}
