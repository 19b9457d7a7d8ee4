package io.floodweir;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * A connection to the Redis in which all nodes of a service keep their limits. Thread-safe.
 *
 * <p>One is enough for any number of {@link SharedLimiter}s. It has one native thread, on which
 * concurrent calls share pipelines.
 */
public final class Fleet implements AutoCloseable {
  final Handle handle;

  /**
   * A {@link Fleet}'s state and counts.
   *
   * @param breakerOpen whether calls are decided without trying Redis
   * @param nodes the live nodes last seen
   * @param inFlight calls that wait for Redis now
   * @param calls calls sent to Redis
   * @param knownDenials calls refused by what Redis said in the last second
   * @param leased charges paid from a lease
   * @param degraded calls decided by {@link OnFailure}
   * @param errors calls that failed, time-outs included
   * @param timeouts calls that missed the deadline
   * @param shed calls over {@code max-in-flight}
   * @param outages how often the breaker has opened
   * @param p50 the recent median latency
   * @param p95 the recent 95th percentile
   * @param p99 the recent 99th percentile
   * @param outage the cause, while the breaker is open
   */
  public record Stats(
      boolean breakerOpen,
      long nodes,
      long inFlight,
      long calls,
      long knownDenials,
      long leased,
      long degraded,
      long errors,
      long timeouts,
      long shed,
      long outages,
      Duration p50,
      Duration p95,
      Duration p99,
      Optional<String> outage) {}

  private Fleet(long address) {
    handle = new Handle("This fleet", address, Native::fleetFree);
  }

  /** Connects with default settings, as {@link Builder#connect()} does. */
  public static Fleet connect(String url) {
    return builder(url).connect();
  }

  /** Starts a connection to a URL such as {@code redis://localhost:6379}. */
  public static Builder builder(String url) {
    return new Builder(url);
  }

  /** A limiter with default settings. Nodes that use the same name share its state. */
  public SharedLimiter limiter(String name, String limit) {
    return limiter(name, Limit.parse(limit)).build();
  }

  /** Starts a limiter with settings of its own. */
  public SharedLimiter.Builder limiter(String name, Limit limit) {
    return new SharedLimiter.Builder(this, name, limit);
  }

  /** The connection's state and counts. */
  public Stats stats() {
    return handle.reply(Native::fleetStats).as(Stats.class);
  }

  /** Answers every pending call and joins the thread. Its limiters then decide as in an outage. */
  @Override
  public void close() {
    handle.close(Native::fleetClose);
  }

  /** The settings of a {@link Fleet}. */
  public static final class Builder {
    private final String url;
    private final Map<String, String> settings = new LinkedHashMap<>();
    private Consumer<? super Event> listener = Builder::log;
    private CredentialsProvider credentials;

    private Builder(String url) {
      this.url = Objects.requireNonNull(url, "url");
    }

    /** The deadline of a whole call, rounded up to a millisecond. The default is 240 ms. */
    public Builder timeout(Duration timeout) {
      long millis = -Math.floorDiv(-Arguments.nanos("timeout", timeout), 1_000_000);
      return set("timeout", millis + "ms");
    }

    /** Sets any field of a rules file's {@code redis} block, such as {@code application}. */
    public Builder set(String name, String value) {
      settings.put(Objects.requireNonNull(name, "name"), Objects.requireNonNull(value, "value"));
      return this;
    }

    /** Asks this provider for the credentials of each new connection to Redis. */
    public Builder credentials(CredentialsProvider provider) {
      this.credentials = Objects.requireNonNull(provider, "provider");
      return this;
    }

    /** Hears of outages, in order, in place of the {@link System.Logger} {@code io.floodweir}. */
    public Builder onEvent(Consumer<? super Event> listener) {
      this.listener = Objects.requireNonNull(listener, "listener");
      return this;
    }

    /**
     * Connects, waiting up to {@code startup-wait} for the first attempt. It succeeds while Redis
     * is down.
     *
     * @throws IllegalArgumentException if the URL or a setting is wrong
     */
    public Fleet connect() {
      try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
        frame.put(url).put(settings.size());
        settings.forEach((name, value) -> frame.put(name).put(value));
        return new Fleet(
            Native.fleetNew(
                frame.address(), new Relay(listener), CredentialsRelay.of(credentials)));
      }
    }

    private static void log(Event event) {
      Level level = event instanceof Event.RedisUp ? Level.INFO : Level.WARNING;
      System.getLogger("io.floodweir").log(level, event.line());
    }
  }

  /** Takes events off the Redis thread, and keeps their order. */
  private static final class Relay implements Consumer<byte[]> {
    private final Consumer<? super Event> listener;
    private CompletableFuture<?> last = CompletableFuture.completedFuture(null);

    Relay(Consumer<? super Event> listener) {
      this.listener = listener;
    }

    @Override
    public synchronized void accept(byte[] event) {
      last =
          last.whenCompleteAsync(
              (unused, error) -> listener.accept(new Reply(event).as(Event.class)), Async.POOL);
    }
  }
}
