package io.floodweir;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Spares most open tickets the cleaner, whose one lock all threads would share.
 *
 * <p>A ticket has usually ended before its thread opens another. So it is only kept in its thread's
 * slot, and is registered if it is still open when it loses the slot: to a later ticket, or after
 * the next garbage collection. A forgotten ticket is thus still freed, one collection later.
 */
final class RecentTickets {
  private static final int SLOTS = 256;

  /** Gives each slot its own cache line. */
  private static final int STRIDE = 16;

  private static final AtomicReferenceArray<Ticket> RECENT =
      new AtomicReferenceArray<>(SLOTS * STRIDE);
  private static final AtomicBoolean AWAITS_COLLECTION = new AtomicBoolean();

  private RecentTickets() {}

  static void add(Ticket ticket) {
    replace((int) Thread.currentThread().getId() & (SLOTS - 1), ticket);
    if (!AWAITS_COLLECTION.get() && !AWAITS_COLLECTION.getAndSet(true)) {
      Handle.CLEANER.register(new Object(), RecentTickets::empty);
    }
  }

  private static void empty() {
    // First, so that a ticket which comes too late for the loop asks for another.
    AWAITS_COLLECTION.set(false);
    for (int slot = 0; slot < SLOTS; slot++) {
      replace(slot, null);
    }
  }

  private static void replace(int slot, Ticket ticket) {
    Ticket earlier = RECENT.getAndSet(slot * STRIDE, ticket);
    if (earlier != null) {
      earlier.registerWithCleaner();
    }
  }
}
