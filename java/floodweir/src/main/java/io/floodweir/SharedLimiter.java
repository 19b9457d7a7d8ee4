package io.floodweir;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiFunction;

/**
 * A limit that all nodes of a {@link Fleet} hold between them. Thread-safe.
 *
 * <p>Every call is answered by the fleet's deadline, by {@link OnFailure} if Redis is silent, so
 * none throws because of Redis. The calls that block park in Java, and so free a virtual thread's
 * carrier.
 */
public final class SharedLimiter implements AutoCloseable {
  private final Handle handle;
  private volatile boolean hasHadPermits;

  private SharedLimiter(long address, Limit limit) {
    hasHadPermits = limit.algorithm() == Algorithm.CONCURRENT;
    handle = new Handle("This limiter", address, Native::sharedFree);
  }

  /**
   * Charges the key 1 if that passes. It throws in place of taking a permit, which it could not
   * release.
   */
  public boolean tryAcquire(String key) {
    return withoutPermit(check(key, 1));
  }

  /** As {@link #tryAcquire(String)}. */
  public boolean tryAcquire(byte[] key) {
    return withoutPermit(check(key, 1));
  }

  private static boolean withoutPermit(SharedDecision decision) {
    if (decision.holdsPermits()) {
      decision.release();
      throw new IllegalArgumentException(
          "tryAcquire cannot release a concurrent limit's permit; use tryPermit");
    }
    return decision.isAllowed();
  }

  /** Charges the key 1 if that passes, and tells how the key stands. */
  public SharedDecision check(String key) {
    return check(key, 1);
  }

  /** As {@link #check(String)}. */
  public SharedDecision check(byte[] key) {
    return check(key, 1);
  }

  /** Charges the key if the cost passes, and tells how the key stands. */
  public SharedDecision check(String key, long cost) {
    return decision(new Reply(ask(Key.of(key), cost, false).join()));
  }

  /** As {@link #check(String, long)}. */
  public SharedDecision check(byte[] key, long cost) {
    return decision(new Reply(ask(Key.of(key), cost, false).join()));
  }

  /** As {@link #check(String)}, without holding a thread. */
  public CompletableFuture<SharedDecision> checkAsync(String key) {
    return checkAsync(key, 1);
  }

  /** As {@link #checkAsync(String)}. */
  public CompletableFuture<SharedDecision> checkAsync(byte[] key) {
    return checkAsync(key, 1);
  }

  /** As {@link #check(String, long)}, without holding a thread. */
  public CompletableFuture<SharedDecision> checkAsync(String key, long cost) {
    return charged(ask(Key.of(key), cost, false));
  }

  /** As {@link #checkAsync(String, long)}. */
  public CompletableFuture<SharedDecision> checkAsync(byte[] key, long cost) {
    return charged(ask(Key.of(key), cost, false));
  }

  /**
   * As {@link #check(String, long)}, for a key with its own billing date. That replaces a calendar
   * limit's {@code from} and {@code in}, unless it is null.
   */
  public SharedDecision check(String key, long cost, Anchor anchor) {
    return decision(new Reply(ask(Key.of(key), cost, anchor).join()));
  }

  /** As {@link #check(String, long, Anchor)}. */
  public SharedDecision check(byte[] key, long cost, Anchor anchor) {
    return decision(new Reply(ask(Key.of(key), cost, anchor).join()));
  }

  /** As {@link #check(String, long, Anchor)}, without holding a thread. */
  public CompletableFuture<SharedDecision> checkAsync(String key, long cost, Anchor anchor) {
    return charged(ask(Key.of(key), cost, anchor));
  }

  /** As {@link #checkAsync(String, long, Anchor)}. */
  public CompletableFuture<SharedDecision> checkAsync(byte[] key, long cost, Anchor anchor) {
    return charged(ask(Key.of(key), cost, anchor));
  }

  private Later ask(Key key, long cost, Anchor anchor) {
    return anchor == null
        ? ask(key, cost, false)
        : handle.ask(
            frame -> key.putInto(frame).put(Arguments.cost(cost)).put(Anchor.bits(anchor)),
            Native::sharedCheckAnchored);
  }

  /**
   * A caller that has cancelled would never release its permits, and this node would renew them.
   */
  private CompletableFuture<SharedDecision> charged(Later answer) {
    CompletableFuture<SharedDecision> result = new CompletableFuture<>();
    answer
        .read(this::decision)
        .whenComplete(
            (decision, error) -> {
              if (error != null) {
                result.completeExceptionally(error);
              } else if (!result.complete(decision)) {
                decision.release();
              }
            });
    return result;
  }

  /** Takes one permit of a {@code concurrent} limit, if one is free in the fleet. */
  public Permit tryPermit(String key) {
    return new Permit(check(key, 1));
  }

  /** The guard for the permits of any of this limiter's decisions. */
  public Permit hold(SharedDecision decision) {
    decision.checkIssuer(handle);
    return new Permit(decision);
  }

  /** As {@link Limiter#usage(String, Anchor)}. */
  public CompletableFuture<Usage> usage(String key, Anchor anchor) {
    return usage(Key.of(key), anchor);
  }

  /** As {@link #usage(String, Anchor)}. */
  public CompletableFuture<Usage> usage(byte[] key, Anchor anchor) {
    return usage(Key.of(key), anchor);
  }

  private CompletableFuture<Usage> usage(Key key, Anchor anchor) {
    return handle
        .ask(frame -> key.putInto(frame).put(Anchor.bits(anchor)), Native::sharedUsage)
        .read(reply -> reply.as(Usage.class));
  }

  /**
   * As {@link Limiter#grant(String, long, Anchor)}. The result is false if Redis did not confirm.
   * It may then still have been made, so read the usage before you grant again.
   */
  public CompletableFuture<Boolean> grant(String key, long amount, Anchor anchor) {
    return grant(Key.of(key), amount, anchor);
  }

  /** As {@link #grant(String, long, Anchor)}. */
  public CompletableFuture<Boolean> grant(byte[] key, long amount, Anchor anchor) {
    return grant(Key.of(key), amount, anchor);
  }

  private CompletableFuture<Boolean> grant(Key key, long amount, Anchor anchor) {
    Arguments.notNegative("amount", amount);
    return handle
        .ask(frame -> key.putInto(frame).put(amount).put(Anchor.bits(anchor)), Native::sharedGrant)
        .read(Reply::flag);
  }

  /**
   * As {@link Limiter#pause(String, Duration)}, on every node. The result is false if Redis did not
   * confirm, and the pause may then hold on this node alone.
   */
  public CompletableFuture<Boolean> pause(String key, Duration length) {
    return pause(Key.of(key), length);
  }

  /** As {@link #pause(String, Duration)}. */
  public CompletableFuture<Boolean> pause(byte[] key, Duration length) {
    return pause(Key.of(key), length);
  }

  private CompletableFuture<Boolean> pause(Key key, Duration length) {
    long nanos = Arguments.nanos("length", length);
    return handle
        .ask(frame -> key.putInto(frame).put(nanos), Native::sharedPause)
        .read(Reply::flag);
  }

  /** The outcome that a check would have, with the key's figures as they stand. Charges nothing. */
  public CompletableFuture<SharedDecision> peekAsync(String key, long cost) {
    return ask(Key.of(key), cost, true).read(this::decision);
  }

  /** As {@link #peekAsync(String, long)}. */
  public CompletableFuture<SharedDecision> peekAsync(byte[] key, long cost) {
    return ask(Key.of(key), cost, true).read(this::decision);
  }

  private Later ask(Key key, long cost, boolean peek) {
    Arguments.cost(cost);
    Later later = new Later();
    try (Frame frame = handle.enter()) {
      return later.orNow(
          Native.sharedCheck(handle.address, key.putInto(frame).address(), cost, peek, later));
    }
  }

  private SharedDecision decision(Reply reply) {
    return new SharedDecision(handle, reply);
  }

  /**
   * As {@link #check(String, long)}, but the call may get a reservation up to {@code maxWait}
   * ahead, and no later even in a leaky bucket's queue. It does not sleep: wait for the decision's
   * {@link Decision#delay() delay}, or {@link #cancel} it.
   */
  public SharedDecision reserve(String key, long cost, Duration maxWait) {
    return decision(new Reply(askTurn(Key.of(key), cost, maxWait).join()));
  }

  /** As {@link #reserve(String, long, Duration)}. */
  public SharedDecision reserve(byte[] key, long cost, Duration maxWait) {
    return decision(new Reply(askTurn(Key.of(key), cost, maxWait).join()));
  }

  /** As {@link #reserve(String, long, Duration)}, without holding a thread. */
  public CompletableFuture<SharedDecision> reserveAsync(String key, long cost, Duration maxWait) {
    return charged(askTurn(Key.of(key), cost, maxWait));
  }

  /** As {@link #reserveAsync(String, long, Duration)}. */
  public CompletableFuture<SharedDecision> reserveAsync(byte[] key, long cost, Duration maxWait) {
    return charged(askTurn(Key.of(key), cost, maxWait));
  }

  private Later askTurn(Key key, long cost, Duration maxWait) {
    Arguments.cost(cost);
    long nanos = Arguments.nanos("maxWait", maxWait);
    Later later = new Later();
    try (Frame frame = handle.enter()) {
      return later.orNow(
          Native.sharedReserve(handle.address, key.putInto(frame).address(), cost, nanos, later));
    }
  }

  /**
   * Gives back a reservation that will not be used, if nobody has queued behind it. The result says
   * whether Redis was told.
   */
  public CompletableFuture<Boolean> cancel(SharedDecision decision) {
    return adjust(
        decision, (receipt, later) -> Native.sharedCancel(handle.address, receipt, later));
  }

  /** As {@link Limiter#refund}. The result says whether it was applied. */
  public CompletableFuture<Boolean> refund(SharedDecision decision) {
    return adjust(
        decision, (receipt, later) -> Native.sharedRefund(handle.address, receipt, later));
  }

  /** As {@link Limiter#settle}. The result says whether it was applied. */
  public CompletableFuture<Boolean> settle(SharedDecision decision, long actualCost) {
    Arguments.cost(actualCost);
    return adjust(
        decision,
        (receipt, later) -> Native.sharedSettle(handle.address, receipt, actualCost, later));
  }

  private CompletableFuture<Boolean> adjust(
      SharedDecision decision, BiFunction<Long, Later, byte[]> method) {
    if (!decision.spend(handle)) {
      return CompletableFuture.completedFuture(false);
    }
    Later later = new Later();
    try (Frame frame = handle.enter()) {
      later.orNow(method.apply(decision.putReceipt(frame).address(), later));
    }
    return later.read(Reply::flag);
  }

  /** Forgets what the key has used, on all nodes. The result says whether Redis confirmed. */
  public CompletableFuture<Boolean> reset(String key) {
    return reset(Key.of(key));
  }

  /** As {@link #reset(String)}. */
  public CompletableFuture<Boolean> reset(byte[] key) {
    return reset(Key.of(key));
  }

  private CompletableFuture<Boolean> reset(Key key) {
    return handle.ask(key::putInto, Native::sharedReset).read(Reply::flag);
  }

  /** The limit in force on this node. */
  public Limit limit() {
    return new Limit(handle.call(Native::sharedLimit));
  }

  /** Changes the limit on this node. Keys keep what they have used. */
  public void setLimit(Limit limit) {
    if (limit.algorithm() == Algorithm.CONCURRENT) {
      hasHadPermits = true;
    }
    try (Frame frame = handle.enter()) {
      Native.sharedSetLimit(handle.address, frame.put(limit.toString()).address());
    }
  }

  /**
   * Frees this node's copy of the state. What is in Redis stays until it expires, and an open
   * {@link Permit} until it is closed.
   */
  @Override
  public void close() {
    if (hasHadPermits) {
      // The fleet renews a permit until it is released, which takes this limiter.
      handle.closeExceptForReleases();
    } else {
      handle.close();
    }
  }

  /** The settings of a {@link SharedLimiter}. */
  public static final class Builder {
    private final Fleet fleet;
    private final String name;
    private final Limit limit;
    private OnFailure onFailure = OnFailure.LOCAL;
    private Double localShare;
    private Boolean lease;
    private long maxKeys = Arguments.UNSET;

    Builder(Fleet fleet, String name, Limit limit) {
      this.fleet = fleet;
      this.name = Objects.requireNonNull(name, "name");
      this.limit = Objects.requireNonNull(limit, "limit");
    }

    /** How to decide while Redis does not answer. The default is {@link OnFailure#LOCAL}. */
    public Builder onFailure(OnFailure onFailure) {
      this.onFailure = Objects.requireNonNull(onFailure, "onFailure");
      return this;
    }

    /** This node's share of the limit in an outage. The default is 1 over the live nodes. */
    public Builder localShare(double share) {
      this.localShare = share;
      return this;
    }

    /** Whether this node may pay in advance for a hot key's calls. The default is the fleet's. */
    public Builder lease(boolean lease) {
      this.lease = lease;
      return this;
    }

    /** About how many keys this node keeps a copy of. The default is 1,000,000. */
    public Builder maxKeys(long maxKeys) {
      this.maxKeys = Arguments.notNegative("maxKeys", maxKeys);
      return this;
    }

    /** Makes the limiter. It does not call Redis. */
    public SharedLimiter build() {
      try (Frame frame = fleet.handle.enter()) {
        frame.put(name).put(limit.toString()).put(localShare != null);
        frame.put(lease != null).put(Boolean.TRUE.equals(lease));
        double share = localShare == null ? 0 : localShare;
        return new SharedLimiter(
            Native.sharedNew(
                fleet.handle.address, frame.address(), onFailure.ordinal(), share, maxKeys),
            limit);
      }
    }
  }
}
