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
  /** Null if the first step was the last, which is usual, and then there is nothing to lock. */
  private final Held held;

  /** The verdict of a ticket that was never open. */
  private final Verdict onlyVerdict;

  /** The native ticket, changed under the lock of its {@link Ticket}. Running it frees it. */
  private static final class Held implements Runnable {
    volatile Step step;
    CompletableFuture<byte[]> signal;
    volatile Cleaner.Cleanable cleanable;

    @Override
    public void run() {
      if (step.isOpen()) {
        Native.ticketFree(step.address());
      }
    }
  }

  Ticket(Frame frame, byte[] details) {
    if (Step.isLast(frame)) {
      held = null;
      onlyVerdict = Step.verdict(frame, details);
    } else {
      onlyVerdict = null;
      held = new Held();
      held.step = Step.read(frame, details);
      RecentTickets.add(this);
    }
  }

  /**
   * Has the native ticket freed once this is garbage. It takes no lock, as another request calls
   * it. If the ticket ends meanwhile, the cleaner finds nothing to do.
   */
  void registerWithCleaner() {
    if (isOpen()) {
      held.cleanable = Handle.CLEANER.register(this, held);
    }
  }

  /** False while Redis answers or the request waits for its reservation or a permit. */
  public boolean isDone() {
    return current() != null || advance() == null && current() != null;
  }

  /**
   * The verdict of the steps so far.
   *
   * @throws IllegalStateException unless the ticket {@link #isDone()}
   */
  public Verdict verdict() {
    Verdict current = current();
    if (current == null) {
      throw new IllegalStateException("This ticket has no verdict: it waits, or was closed first");
    }
    return current;
  }

  /**
   * Waits for Redis, for a permit and for the request's reservation, if it has to. It holds no
   * monitor meanwhile, so a virtual thread leaves its carrier.
   *
   * @throws InterruptedException after closing the ticket, which gives its reservation back
   */
  public Verdict await() throws InterruptedException {
    try {
      for (CompletableFuture<?> signal; current() == null && (signal = advance()) != null; ) {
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
    return held != null && held.step.isOpen();
  }

  /** Whether it holds permits of a {@code concurrent} limit. */
  public boolean holdsPermits() {
    return held != null && held.step.holdsPermits();
  }

  /**
   * Releases its permits, and leaves it open for a status or a cost that comes later. It does
   * nothing while the ticket waits for a verdict.
   */
  public void release() {
    if (!holdsPermits()) {
      return;
    }
    synchronized (this) {
      if (current() != null && holdsPermits()) {
        held.step = held.step.released();
        Native.ticketRelease(address());
      }
    }
  }

  /** Whether a rule that matched waits for {@link #identify}. */
  public boolean needsIdentity() {
    return held != null && held.step.needsIdentity();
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
        takeStep(frame, Native.ticketIdentify(address(), frame.address()));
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
        takeStep(frame, Native.ticketUnauthenticated(address(), frame.address(), status));
      }
    }
    return this;
  }

  /**
   * Says that the request carries a password, for an integration that finds that out after {@link
   * Rules#begin}. It does nothing unless the ticket {@link #needsIdentity()}.
   *
   * @return this ticket. If its new verdict refuses, do not check the password.
   */
  public synchronized Ticket foundPassword() {
    if (needsIdentity()) {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        takeStep(frame, Native.ticketFoundPassword(address(), frame.address()));
      }
    }
    return this;
  }

  /** Gives the actual cost of just the rules whose cost is {@code attr:NAME}. */
  public synchronized void settle(String attr, long actualCost) {
    Arguments.cost(actualCost);
    if (isOpen()) {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        Native.ticketSettle(address(), frame.put(attr).address(), actualCost);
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
   * Drops the ticket, and releases its permits. Its charges stay, but a reservation that it still
   * waits for is given back.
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
    if (!isOpen()) {
      return 0;
    }
    synchronized (this) {
      long address = address();
      moveTo(held.step.ended());
      return address;
    }
  }

  private long address() {
    return held.step.address();
  }

  /** Null while the request waits. */
  private Verdict current() {
    return held == null ? onlyVerdict : held.step.verdict();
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
    while (isOpen() && current() == null) {
      boolean sleeps = held.step.sleeps();
      if (held.signal == null && sleeps) {
        held.signal = Async.timer(held.step.wakeAt() - System.nanoTime());
      } else if (held.signal == null) {
        Later ready = new Later();
        Native.ticketOnReady(address(), ready);
        held.signal = ready;
      }
      if (!held.signal.isDone()) {
        return held.signal;
      }
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        moveTo(Step.read(frame, Native.ticketAdvance(address(), frame.address(), sleeps)));
      }
    }
    return null;
  }

  private void takeStep(Frame frame, byte[] details) {
    Step next = Step.read(frame, details);
    if (held.step.sleeps()) {
      // A step that is queued behind a sleep does not restart it.
      held.step = next.wakingAt(held.step.wakeAt());
    } else {
      moveTo(next);
    }
  }

  private void moveTo(Step next) {
    held.step = next;
    if (!next.isOpen() && held.cleanable != null) {
      held.cleanable.clean();
    }
    CompletableFuture<byte[]> earlier = held.signal;
    held.signal = null;
    if (earlier != null) {
      earlier.complete(null);
    }
  }
}
