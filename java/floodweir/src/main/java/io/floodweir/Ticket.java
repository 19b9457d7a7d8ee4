package io.floodweir;

import java.lang.ref.Cleaner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;

/**
 * One request on its way through {@link Rules}. Thread-safe.
 *
 * <p>Take its verdict with {@link #await()} or {@link #future()}. If it {@link #isOpen()} after
 * that, {@link #identify} the caller where that is needed, and {@link #end(int)} it with the
 * response's status. A ticket that is done and not open holds nothing, and can just be dropped.
 *
 * <p>Under a {@code concurrent} limit it holds permits until it is ended, closed or {@link
 * #release() released}, so use try-with-resources. One that is forgotten keeps them until the
 * garbage collector finds it.
 */
public final class Ticket implements AutoCloseable {
  // The words that a step leaves in its frame, and the states in the first of them.
  private static final int STATE = 0;
  private static final int ADDRESS = 1;
  private static final int SLEEP_NANOS = 2;
  private static final int VERDICT = 3;
  private static final int DONE = 0;
  private static final int SLEEP = 1;

  // The flags beside the state.
  private static final int NEEDS_IDENTITY = 4;
  private static final int HOLDS_PERMITS = 8;

  /** Null if the first step was the last, which is usual, and then there is nothing to lock. */
  private final Held held;

  /** Null while the request waits. */
  private Verdict verdict;

  /** The native ticket, guarded by the lock of its {@link Ticket}. Running it frees it. */
  private static final class Held implements Runnable {
    long address;
    int state;
    boolean needsIdentity;
    boolean holdsPermits;
    long wakeAt;
    CompletableFuture<byte[]> signal;
    Cleaner.Cleanable cleanable;

    @Override
    public void run() {
      if (address != 0) {
        Native.ticketFree(address);
      }
    }
  }

  Ticket(Frame frame, byte[] details) {
    if (frame.word(ADDRESS) == 0) {
      held = null;
      verdict = new Verdict(frame, VERDICT, details);
    } else {
      held = new Held();
      held.cleanable = Handle.CLEANER.register(this, held);
      takeStep(frame, details);
    }
  }

  /** False while Redis answers or the request waits for its turn or a permit. */
  public boolean isDone() {
    return held == null || advance() == null && current() != null;
  }

  /**
   * The verdict of the steps so far.
   *
   * @throws IllegalStateException unless the ticket {@link #isDone()}
   */
  public Verdict verdict() {
    Verdict current = held == null ? verdict : current();
    if (current == null) {
      throw new IllegalStateException("This ticket has no verdict: it waits, or was closed first");
    }
    return current;
  }

  /**
   * Waits for Redis, for a permit and for the request's turn, if it has to. It holds no monitor
   * meanwhile, so a virtual thread leaves its carrier.
   *
   * @throws InterruptedException after closing the ticket, which gives its turn back
   */
  public Verdict await() throws InterruptedException {
    try {
      for (CompletableFuture<?> signal; held != null && (signal = advance()) != null; ) {
        signal.get();
      }
      return verdict();
    } catch (InterruptedException e) {
      close();
      throw e;
    } catch (ExecutionException e) {
      throw new AssertionError("signals never fail", e);
    }
  }

  /**
   * As {@link #await()}, without holding a thread. Cancelling the future closes the ticket, unless
   * the verdict came first. Its stages never run on a thread that releases a permit for it.
   */
  public CompletableFuture<Verdict> future() {
    if (isDone()) {
      return CompletableFuture.completedFuture(verdict());
    }
    CompletableFuture<Verdict> result = new CompletableFuture<>();
    result.whenComplete(
        (done, error) -> {
          if (error != null) {
            close();
          }
        });
    follow(result);
    return result;
  }

  /** Whether there is anything left for {@code identify}, {@code end} or {@code refund} to do. */
  public boolean isOpen() {
    if (held == null) {
      return false;
    }
    synchronized (this) {
      return held.address != 0;
    }
  }

  /** Whether it holds permits of a {@code concurrent} limit. */
  public boolean holdsPermits() {
    if (held == null) {
      return false;
    }
    synchronized (this) {
      return held.address != 0 && held.holdsPermits;
    }
  }

  /**
   * Releases its permits, and leaves it open for a status or a cost that comes later. It does
   * nothing while the ticket waits for a verdict.
   */
  public void release() {
    if (held == null) {
      return;
    }
    synchronized (this) {
      if (verdict != null && holdsPermits()) {
        held.holdsPermits = false;
        Native.ticketRelease(held.address);
      }
    }
  }

  /** Whether a rule that matched waits for {@link #identify}. */
  public boolean needsIdentity() {
    if (held == null) {
      return false;
    }
    synchronized (this) {
      return held.address != 0 && held.needsIdentity;
    }
  }

  /**
   * Applies the rules that need an identity, an anonymous one too. A refusal undoes the earlier
   * charges. It does nothing unless the ticket {@link #needsIdentity()}. If the ticket is not done
   * yet, this takes effect once it is.
   *
   * @param request the same request again
   * @param identity null for an anonymous caller
   * @return this ticket, whose verdict is to be taken again
   */
  public synchronized Ticket identify(Request request, Identity identity) {
    if (needsIdentity()) {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        (identity == null ? Identity.ANONYMOUS : identity).putInto(request.putInto(frame));
        takeStep(frame, Native.ticketIdentify(held.address, frame.address()));
      }
    }
    return this;
  }

  /**
   * Says that authentication answers the request itself, and knows no caller. The request counts as
   * an anonymous one from its address, and its password, if it has one, as a wrong one. Earlier
   * charges stay, subject to {@code count-status}. It does nothing unless the ticket {@link
   * #needsIdentity()}.
   *
   * @param status of that answer
   * @return this ticket. If its new verdict refuses, send that in place of the answer.
   */
  public synchronized Ticket unauthenticated(int status) {
    if (needsIdentity()) {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        takeStep(frame, Native.ticketUnauthenticated(held.address, frame.address(), status));
      }
    }
    return this;
  }

  /**
   * Says that the request carries a password, for a host that finds that out after {@link
   * Rules#begin}. It does nothing unless the ticket {@link #needsIdentity()}.
   *
   * @return this ticket. If its new verdict refuses, do not check the password.
   */
  public synchronized Ticket foundPassword() {
    if (needsIdentity()) {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        takeStep(frame, Native.ticketFoundPassword(held.address, frame.address()));
      }
    }
    return this;
  }

  /** Gives the actual cost of just the rules whose cost is {@code attr:NAME}. */
  public synchronized void settle(String attr, long actualCost) {
    Arguments.cost(actualCost);
    if (isOpen()) {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        Native.ticketSettle(held.address, frame.put(attr).address(), actualCost);
      }
    }
  }

  /**
   * Ends the ticket. Rules with {@code count-status} give the charge back on other statuses. If the
   * caller was never identified, the request is charged as by {@link #unauthenticated}.
   *
   * @param status of the response, or 0 if it is not known
   */
  public void end(int status) {
    finish(status, Arguments.UNSET);
  }

  /** As {@link #end(int)}, and settles every {@code attr:} cost, or a refundable call's. */
  public void end(int status, long actualCost) {
    finish(status, Arguments.cost(actualCost));
  }

  private void finish(int status, long actualCost) {
    long address = take();
    if (address != 0) {
      Native.ticketEnd(address, status, actualCost);
    }
  }

  /** Ends an open ticket, and gives back all that it holds. */
  public void refund() {
    long address = take();
    if (address != 0) {
      Native.ticketRefund(address);
    }
  }

  /**
   * Drops the ticket, and releases its permits. Its charges stay, but a turn that it still waits
   * for is given back.
   */
  @Override
  public void close() {
    long address = take();
    if (address != 0) {
      Native.ticketFree(address);
    }
  }

  /** Hands the native ticket to the first caller, and 0 to the others. */
  private long take() {
    if (held == null) {
      return 0;
    }
    synchronized (this) {
      long address = held.address;
      held.address = 0;
      held.cleanable.clean();
      if (held.signal != null) {
        held.signal.complete(null);
      }
      return address;
    }
  }

  private synchronized Verdict current() {
    return verdict;
  }

  private void follow(CompletableFuture<Verdict> result) {
    try {
      CompletableFuture<?> signal = advance();
      if (signal == null) {
        result.complete(verdict());
      } else {
        signal.thenRunAsync(() -> follow(result), Async.POOL);
      }
    } catch (RuntimeException e) {
      result.completeExceptionally(e);
    }
  }

  /** Takes the steps that are due. Returns what to wait for, or null if there is nothing. */
  private synchronized CompletableFuture<?> advance() {
    while (held.address != 0 && verdict == null) {
      if (held.signal == null && held.state == SLEEP) {
        held.signal = Async.timer(held.wakeAt - System.nanoTime());
      } else if (held.signal == null) {
        Later ready = new Later();
        Native.ticketOnReady(held.address, ready);
        held.signal = ready;
      }
      if (!held.signal.isDone()) {
        return held.signal;
      }
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        boolean slept = held.state == SLEEP;
        takeStep(frame, Native.ticketAdvance(held.address, frame.address(), slept), slept);
      }
    }
    return null;
  }

  private void takeStep(Frame frame, byte[] details) {
    takeStep(frame, details, false);
  }

  private void takeStep(Frame frame, byte[] details, boolean slept) {
    int word = (int) frame.word(STATE);
    held.address = frame.word(ADDRESS);
    held.needsIdentity = (word & NEEDS_IDENTITY) != 0;
    held.holdsPermits = (word & HOLDS_PERMITS) != 0;
    if (held.state == SLEEP && !slept) {
      // A step that is queued behind a sleep does not restart it.
      return;
    }
    held.state = word & ~(NEEDS_IDENTITY | HOLDS_PERMITS);
    if (held.state == SLEEP) {
      held.wakeAt = System.nanoTime() + frame.word(SLEEP_NANOS);
    }
    verdict = held.state == DONE ? new Verdict(frame, VERDICT, details) : null;
    CompletableFuture<byte[]> earlier = held.signal;
    held.signal = null;
    if (earlier != null) {
      earlier.complete(null);
    }
    if (held.address == 0) {
      held.cleanable.clean();
    }
  }
}
