package io.floodweir;

import java.nio.ByteBuffer;
import java.util.function.Consumer;

/**
 * Every native method. They are implemented in {@code ffi-jni}, in the file that each group names.
 *
 * <p>A {@code frame} is the address of a {@link Frame}, which holds the call's text and receives
 * its numbers. A {@code byte[]} result is read with a {@link Reply}. A method that takes {@code
 * later} returns null if its result is not there yet, and hands it over on the Redis thread.
 */
final class Native {
  static final String VERSION = "0.2.0";

  static {
    NativeLoader.load();
    String version = new Reply(version()).text();
    if (!version.equals(VERSION)) {
      throw new UnsatisfiedLinkError(
          "Floodweir %s loaded the native library of version %s. Build it from the same release."
              .formatted(VERSION, version));
    }
  }

  private Native() {}

  // frame.rs
  static native byte[] version();

  static native long bufferAddress(ByteBuffer direct);

  static native ByteBuffer bufferNew(int capacity);

  static native void bufferFree(long address, int capacity);

  // limit.rs
  static native byte[] limitParse(long frame);

  static native byte[] limitNew(int algorithm, long amount, long periodNanos);

  static native byte[] limitWithBurst(long frame, long burst);

  static native byte[] limitWithQueue(long frame, long queue);

  static native byte[] limitWithAnchor(long frame, long anchor);

  static native byte[] anchorParse(long frame);

  static native long clockNew(long nanos);

  static native void clockSet(long clock, long nanos);

  static native void clockAdvance(long clock, long nanos);

  static native long clockNow(long clock);

  static native void clockSetWall(long clock, long nanos);

  static native long clockWall(long clock);

  static native void clockFree(long clock);

  // limiter.rs
  static native byte[] limiterNew(
      long frame, long maxKeys, long maxMemory, boolean refuse, long clock);

  static native void limiterFree(long limiter);

  static native boolean tryAcquire(long limiter, long frame, long cost);

  static native void check(long limiter, long frame, long cost);

  static native void peek(long limiter, long frame, long cost);

  static native int checkAll(long frame, int count, boolean peek);

  static native void cancel(long limiter, long frame);

  static native void refund(long limiter, long frame);

  static native void settle(long limiter, long frame, long actualCost);

  static native void reset(long limiter, long frame);

  static native void setState(long limiter, long frame, long remaining, long resetAfterNanos);

  static native byte[] limit(long limiter);

  static native void setLimit(long limiter, long frame);

  static native double scale(long limiter);

  static native void setScale(long limiter, double scale);

  static native byte[] stats(long limiter);

  static native byte[] mostDenied(long limiter);

  // many.rs
  static native void checkMany(long limiter, long frame, int count);

  static native void tryAcquireMany(long limiter, long frame, int count);

  // wait.rs
  static native long waitBegin(long limiter, long frame, long cost, long maxWaitNanos);

  static native boolean waitStep(long wait, long frame);

  static native void waitOnWoken(long wait, Consumer<byte[]> later);

  static native void waitFree(long wait);

  // quota.rs
  static native void checkAnchored(long limiter, long frame, long cost, long anchor);

  static native byte[] usage(long limiter, long frame, long anchor);

  static native void grant(long limiter, long frame, long amount, long anchor);

  static native void pause(long limiter, long frame, long nanos);

  static native byte[] pausedFor(long limiter, long frame);

  static native byte[] save(long limiter, long frame);

  static native void release(long limiter, long frame);

  static native byte[] sharedCheckAnchored(long limiter, long frame, Consumer<byte[]> later);

  static native byte[] sharedUsage(long limiter, long frame, Consumer<byte[]> later);

  static native byte[] sharedGrant(long limiter, long frame, Consumer<byte[]> later);

  static native byte[] sharedPause(long limiter, long frame, Consumer<byte[]> later);

  static native void sharedRelease(long limiter, long frame);

  // rules.rs
  static native byte[] configSchema();

  static native byte[] configValidate(long frame);

  static native byte[] rulesNew(
      long frame,
      long clock,
      boolean trustPrivate,
      boolean ignoreRedis,
      boolean ignoreStateFile,
      boolean redisUsesClock,
      Consumer<byte[]> credentials);

  static native byte[] rulesReload(long rules, long frame);

  static native byte[] rulesNeeds(long rules);

  static native boolean rulesReadsForm(long rules, long frame);

  static native byte[] rulesClientAddress(long rules, long frame);

  static native byte[] rulesExplain(long rules, long frame);

  static native boolean rulesHasLimiter(long rules, long frame);

  static native void rulesClose(long rules);

  static native byte[] rulesReopen(long rules);

  static native void rulesFree(long rules);

  // ticket.rs
  static native byte[] ticketCheck(long rules, long frame);

  static native byte[] ticketBegin(long rules, long frame);

  static native byte[] ticketAcquire(long rules, long frame);

  static native byte[] ticketIdentify(long ticket, long frame);

  static native byte[] ticketUnauthenticated(long ticket, long frame, int status);

  static native byte[] ticketFoundPassword(long ticket, long frame);

  static native byte[] ticketAdvance(long ticket, long frame, boolean slept);

  static native void ticketOnReady(long ticket, Consumer<byte[]> later);

  static native void ticketSettle(long ticket, long frame, long actualCost);

  static native void ticketRelease(long ticket);

  static native void ticketEnd(long ticket, int status, long actualCost);

  static native void ticketRefund(long ticket);

  static native void ticketFree(long ticket);

  // operations.rs
  static native void rulesReport(long rules, double cpu, double queue, double inFlight);

  static native byte[] rulesDescribe(long rules);

  static native byte[] rulesMetrics(long rules);

  static native byte[] rulesPrometheus(long rules);

  static native byte[] rulesRedis(long rules);

  static native byte[] rulesTopRefused(long rules);

  static native byte[] rulesDrainEvents(long rules);

  static native byte[] rulesAccount(long rules, long frame);

  static native byte[] rulesUsage(long rules, long frame, Consumer<byte[]> later);

  static native byte[] rulesGrant(long rules, long frame, Consumer<byte[]> later);

  static native byte[] rulesPause(long rules, long frame, Consumer<byte[]> later);

  static native byte[] rulesSave(long rules);

  static native byte[] rulesReset(long rules, long frame, Consumer<byte[]> later);

  // fleet.rs
  static native long fleetNew(long frame, Consumer<byte[]> events, Consumer<byte[]> credentials);

  static native void credentialsGive(long attempt, long frame);

  static native byte[] fleetStats(long fleet);

  static native void fleetClose(long fleet);

  static native void fleetFree(long fleet);

  static native long sharedNew(
      long fleet, long frame, int onFailure, double localShare, long maxKeys);

  static native byte[] sharedCheck(
      long limiter, long frame, long cost, boolean peek, Consumer<byte[]> later);

  static native byte[] sharedReserve(
      long limiter, long frame, long cost, long maxWaitNanos, Consumer<byte[]> later);

  static native byte[] sharedCancel(long limiter, long frame, Consumer<byte[]> later);

  static native byte[] sharedRefund(long limiter, long frame, Consumer<byte[]> later);

  static native byte[] sharedSettle(long limiter, long frame, long cost, Consumer<byte[]> later);

  static native byte[] sharedReset(long limiter, long frame, Consumer<byte[]> later);

  static native byte[] sharedLimit(long limiter);

  static native void sharedSetLimit(long limiter, long frame);

  static native void sharedFree(long limiter);
}
