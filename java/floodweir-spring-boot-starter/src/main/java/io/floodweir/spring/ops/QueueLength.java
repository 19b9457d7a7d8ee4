package io.floodweir.spring.ops;

/**
 * The signal behind {@code adaptive.queue}. Tomcat's and Netty's queues are read with no code; a
 * bean of this type replaces them, say with the backlog of the application's own workers.
 */
@FunctionalInterface
public interface QueueLength {
  /** The work that waits now, or NaN if that is unknown. Called five times a second. */
  double get();
}
