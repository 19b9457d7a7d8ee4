package io.floodweir;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;
import java.util.function.UnaryOperator;

/** Owns a native object, and frees it once no call is using it. {@link Frames} says how. */
final class Handle {
  static final Cleaner CLEANER = Cleaner.create();
  private static final AtomicInteger MADE = new AtomicInteger();

  /** Valid while a frame with this handle's tag is held, after {@link #checkOpen}. */
  final long address;

  /** One bit, so that a call can hold several. Sharing it can only make a close wait longer. */
  final long tag;

  private final String kind;
  private final Cleaner.Cleanable cleanable;
  private volatile boolean closed;
  private volatile boolean leftToCleaner;

  Handle(String kind, long address, LongConsumer free) {
    long tag = Frames.NO_HANDLE << 1 + Math.floorMod(MADE.getAndIncrement(), Long.SIZE - 1);
    this.kind = kind;
    this.address = address;
    this.tag = tag;
    this.cleanable =
        CLEANER.register(
            this,
            WeakCleanup.of(
                () -> {
                  Frames.awaitCalls(tag);
                  free.accept(address);
                }));
  }

  /** Starts a call. The object lives until the frame is closed. */
  Frame enter() {
    Frame frame = Frames.claim(tag);
    if (closed) {
      frame.close();
      throw closedError();
    }
    Reference.reachabilityFence(this);
    return frame;
  }

  /** Starts a call that gives something back. It is null once a close has freed the object. */
  Frame enterToRelease() {
    Frame frame = Frames.claim(tag);
    if (closed && !leftToCleaner) {
      frame.close();
      return null;
    }
    Reference.reachabilityFence(this);
    return frame;
  }

  /** For a call that claimed its frame itself. */
  void checkOpen() {
    if (closed) {
      throw closedError();
    }
    Reference.reachabilityFence(this);
  }

  /** Makes a call that needs nothing but the object's address. */
  <T> T call(LongFunction<T> method) {
    Frame frame = enter();
    try (frame) {
      return method.apply(address);
    }
  }

  void run(LongConsumer method) {
    Frame frame = enter();
    try (frame) {
      method.accept(address);
    }
  }

  Reply reply(LongFunction<byte[]> method) {
    return new Reply(call(method));
  }

  /** A native method whose result may come later. */
  interface Question {
    byte[] ask(long object, long frame, Consumer<byte[]> later);
  }

  Later ask(UnaryOperator<Frame> arguments, Question method) {
    Later later = new Later();
    try (Frame frame = enter()) {
      return later.orNow(method.ask(address, arguments.apply(frame).address(), later));
    }
  }

  void close() {
    close(unused -> {});
  }

  /** Closes it to all calls but releases, and frees it only once it is garbage. */
  synchronized void closeExceptForReleases() {
    if (!closed) {
      leftToCleaner = true;
      closed = true;
    }
  }

  /** Frees the object, after a last call to it that no other overlaps. */
  synchronized void close(LongConsumer last) {
    if (closed) {
      return;
    }
    closed = true;
    Frames.awaitCalls(tag);
    try {
      last.accept(address);
    } finally {
      cleanable.clean();
    }
  }

  private IllegalStateException closedError() {
    return new IllegalStateException(kind + " is closed");
  }
}
