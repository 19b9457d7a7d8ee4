package io.floodweir;

import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.locks.LockSupport;

/**
 * The pool of {@link Frame}s, which is also the record of who is inside the native library.
 *
 * <p>A call claims a frame by writing the tags of the objects that it uses into it, and only then
 * looks whether they are closed. A close marks its object first, and then waits until no frame
 * shows that tag. Both steps are sequentially consistent, so one side always sees the other.
 *
 * <p>A thread starts at a frame chosen by its id, so a call touches no memory that other threads
 * write. Nothing parks while it holds a frame, so a million virtual threads need no more frames
 * than their carriers do, which a thread-local could not offer.
 */
final class Frames {
  /** The tag of a call that uses no closeable object. */
  static final long NO_HANDLE = 1;

  private static final int HOMES =
      Integer.highestOneBit(Math.max(64, 8 * Runtime.getRuntime().availableProcessors()));

  // The frames past the homes are made only when threads are descheduled in the middle of calls.
  private static final int COUNT = 16 * HOMES;
  private static final AtomicReferenceArray<Frame> FRAMES = new AtomicReferenceArray<>(COUNT);

  private Frames() {}

  static Frame claim(long tags) {
    int home = (int) Thread.currentThread().getId() & (HOMES - 1);
    Frame frame = FRAMES.get(home);
    return frame != null && frame.tryClaim(tags) ? frame : claimNext(home, tags);
  }

  private static Frame claimNext(int home, long tags) {
    while (true) {
      for (int step = 0; step < COUNT; step++) {
        int index = (home + step) & (COUNT - 1);
        if (FRAMES.get(index) == null) {
          FRAMES.compareAndSet(index, null, new Frame());
        }
        Frame frame = FRAMES.get(index);
        if (frame.tags() == 0 && frame.tryClaim(tags)) {
          return frame;
        }
      }
      Thread.yield();
    }
  }

  /** Returns when every call that held this tag on entry has ended. */
  static void awaitCalls(long tag) {
    for (int index = 0; index < COUNT; index++) {
      Frame frame = FRAMES.get(index);
      while (frame != null && (frame.tags() & tag) != 0) {
        LockSupport.parkNanos(10_000);
      }
    }
  }
}
