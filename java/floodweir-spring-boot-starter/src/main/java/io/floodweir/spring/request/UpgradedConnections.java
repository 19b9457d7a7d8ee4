package io.floodweir.spring.request;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/**
 * The sessions, such as WebSockets, that hold permits. Not every server reports that one has
 * closed, so one task looks at them all, for as long as there are any.
 */
public final class UpgradedConnections {
  private static final long LOOK_MILLIS = 50;
  private static final Set<Session> SESSIONS = ConcurrentHashMap.newKeySet();

  /** Whoever raises it from 0 starts the task. */
  private static final AtomicInteger COUNT = new AtomicInteger();

  private record Session(BooleanSupplier open, Runnable end) {}

  private UpgradedConnections() {}

  /** Runs {@code end} once the connection has closed. */
  public static void onClose(ServerConnection connection, Runnable end) {
    if (COUNT.getAndIncrement() == 0) {
      lookLater();
    }
    SESSIONS.add(new Session(connection.open(), end));
  }

  private static void lookLater() {
    CompletableFuture.delayedExecutor(LOOK_MILLIS, TimeUnit.MILLISECONDS, Runnable::run)
        .execute(UpgradedConnections::look);
  }

  private static void look() {
    int closed = 0;
    try {
      for (Session session : SESSIONS) {
        if (!session.open.getAsBoolean()) {
          SESSIONS.remove(session);
          closed++;
          session.end.run();
        }
      }
    } finally {
      if (COUNT.addAndGet(-closed) > 0) {
        lookLater();
      }
    }
  }
}
