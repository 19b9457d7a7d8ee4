package io.floodweir;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/**
 * Takes requests to verdicts, by a {@code floodweir:} block. Thread-safe.
 *
 * <p>Every rule that matches a request applies, all or nothing. No method that takes a request
 * waits: it returns a {@link Ticket}, which does the waiting if there is any.
 */
public final class Rules implements AutoCloseable {
  private final Handle handle;
  private volatile Needs needs;

  private Rules(long address) {
    handle = new Handle("This set of rules", address, Native::rulesFree);
    needs = handle.reply(Native::rulesNeeds).as(Needs.class);
  }

  /**
   * Loads rules with default settings. It succeeds while Redis is down.
   *
   * @throws InvalidRulesException if they have a mistake
   */
  public static Rules of(RulesConfig config) {
    return builder(config).build();
  }

  /** Starts rules with settings of their own. */
  public static Builder builder(RulesConfig config) {
    return new Builder(config);
  }

  /**
   * Replaces the rules in one step. A rule keeps its state by name.
   *
   * @throws InvalidRulesException if they have a mistake, and then the old rules stay in force
   */
  public synchronized void reload(RulesConfig config) {
    try (Frame frame = handle.enter()) {
      InvalidRulesException.check(
          Native.rulesReload(handle.address, config.putInto(frame).address()));
      needs = new Reply(Native.rulesNeeds(handle.address)).as(Needs.class);
    }
  }

  /** What the rules ask of the integration. It changes with a reload, and is free to call. */
  public Needs needs() {
    return needs;
  }

  /** Whether any field of such a request's form matters. */
  public boolean readsForm(String method, String path) {
    return readsField(method, path, "");
  }

  /**
   * Whether this field of such a request's form matters, as a key or as a POST's {@code _method}.
   */
  public boolean readsField(String method, String path, String name) {
    if (needs.params().isEmpty()) {
      return false;
    }
    try (Frame frame = handle.enter()) {
      return Native.rulesReadsForm(handle.address, frame.put(method).put(path).put(name).address());
    }
  }

  /**
   * The client behind any trusted proxies, as an {@code ip} key has it: {@code 192.0.2.1}, {@code
   * 2001:db8::/64}, {@code unix} or {@code none}. It suits a named limiter's key.
   */
  public String clientAddress(Request request) {
    try (Frame frame = handle.enter()) {
      byte[] address = Native.rulesClientAddress(handle.address, request.putInto(frame).address());
      return new Reply(address).text();
    }
  }

  /** Applies all rules to an anonymous request. */
  public Ticket check(Request request) {
    return check(request, null);
  }

  /** Applies all rules to a request. A null identity is an anonymous one. */
  public Ticket check(Request request, Identity identity) {
    try (Frame frame = enter(request, identity)) {
      return new Ticket(frame, Native.ticketCheck(handle.address, frame.address()));
    }
  }

  /**
   * Starts a call about a request. Apart from this, {@code check} is small enough to be inlined, so
   * the JIT can keep the ticket and its verdict off the heap.
   */
  private Frame enter(Request request, Identity identity) {
    Frame frame = handle.enter();
    try {
      return (identity == null ? Identity.ANONYMOUS : identity).putInto(request.putInto(frame));
    } catch (RuntimeException | Error e) {
      frame.close();
      throw e;
    }
  }

  /** Says what would apply to a request, and charges nothing. A null identity is anonymous. */
  public Explanation explain(Request request, Identity identity) {
    try (Frame frame = enter(request, identity)) {
      return new Reply(Native.rulesExplain(handle.address, frame.address())).as(Explanation.class);
    }
  }

  /** Applies the rules that need no identity, and leaves the others to {@link Ticket#identify}. */
  public Ticket begin(Request request) {
    try (Frame frame = handle.enter()) {
      return new Ticket(
          frame, Native.ticketBegin(handle.address, request.putInto(frame).address()));
    }
  }

  /** Calls one of the {@code limiters} with its own settings. */
  public Ticket acquire(String limiter, String key) {
    return acquire(limiter, new Call(key));
  }

  /**
   * Calls one of the {@code limiters}.
   *
   * @throws IllegalArgumentException if none has this name
   */
  public Ticket acquire(String limiter, Call call) {
    try (Frame frame = handle.enter()) {
      call.putInto(frame.put(limiter));
      return new Ticket(frame, Native.ticketAcquire(handle.address, frame.address()));
    }
  }

  /** Whether one of the {@code limiters} has this name. */
  public boolean hasLimiter(String name) {
    try (Frame frame = handle.enter()) {
      return Native.rulesHasLimiter(handle.address, frame.put(name).address());
    }
  }

  /**
   * Gives {@code adaptive} rules their signals, about once a second. NaN means not known.
   *
   * @param cpu the share of CPU in use, from 0 to 1
   * @param queue the requests that wait for a worker
   * @param inFlight the requests being served
   */
  public void report(double cpu, double queue, double inFlight) {
    handle.run(rules -> Native.rulesReport(rules, cpu, queue, inFlight));
  }

  /** The rules in force. */
  public RulesDescription describe() {
    return handle.reply(Native::rulesDescribe).as(RulesDescription.class);
  }

  /** The series of {@link #prometheus()}, for a metrics library to mirror. */
  public List<Sample> metrics() {
    return handle.reply(Native::rulesMetrics).listOf(Sample.class);
  }

  /** The metrics, in Prometheus's text format. */
  public String prometheus() {
    return handle.reply(Native::rulesPrometheus).text();
  }

  /** How Redis is doing, if the rules use it. */
  public Optional<RedisHealth> redis() {
    return Optional.ofNullable(handle.reply(Native::rulesRedis).as(RedisHealth.class));
  }

  /** The identities that this node has refused most, highest first. */
  public List<Offender> topRefused() {
    return handle.reply(Native::rulesTopRefused).listOf(Offender.class);
  }

  /** Takes the events since the last call, to be logged. At most 1,024 are kept. */
  public List<Event> drainEvents() {
    return handle.reply(Native::rulesDrainEvents).listOf(Event.class);
  }

  /**
   * The account that a rule charges for this caller, with its plan and its billing date.
   *
   * @throws IllegalArgumentException if the caller alone makes no key of the rule
   */
  public Account account(String rule, Identity identity) {
    try (Frame frame = handle.enter()) {
      (identity == null ? Identity.ANONYMOUS : identity).putInto(frame.put(rule));
      return new Reply(Native.rulesAccount(handle.address, frame.address())).as(Account.class);
    }
  }

  /**
   * What an account has used of each of its limits. Charges nothing.
   *
   * @param name of a rule, or else of a limiter; {@code limiters.NAME} is always a limiter
   */
  public CompletableFuture<KeyState> usage(String name, Account account) {
    return handle
        .ask(frame -> account.putInto(frame.put(name)), Native::rulesUsage)
        .read(reply -> reply.as(KeyState.class));
  }

  /** The {@link #usage} of the {@link Account} with this key and plan, and no billing date. */
  public CompletableFuture<KeyState> peek(String name, String key, String plan) {
    return usage(name, new Account(key, plan, null));
  }

  /**
   * Adds an amount to the current window of an account's longest calendar or fixed window.
   *
   * @return false if there was no room, or Redis did not confirm. It may then still have been made,
   *     so read the {@link #usage} before you grant again.
   * @throws IllegalArgumentException if the account's plan has no such window
   */
  public CompletableFuture<Boolean> grant(String name, Account account, long amount) {
    Arguments.notNegative("amount", amount);
    return handle
        .ask(frame -> account.putInto(frame.put(name)).put(amount), Native::rulesGrant)
        .read(Reply::flag);
  }

  /**
   * Holds the calls of an {@link Account#key}, queued ones included, for up to 366 days. Pauses
   * overlap, and do not add up. The result is false if Redis did not confirm, and the pause may
   * then hold on this node alone.
   */
  public CompletableFuture<Boolean> pause(String name, String key, Duration length) {
    long nanos = Arguments.nanos("length", length);
    return handle
        .ask(frame -> frame.put(name).putOrEmpty(key).put(nanos), Native::rulesPause)
        .read(Reply::flag);
  }

  /**
   * Forgets what an {@link Account#key} has used in every plan, drops its grant, and lifts its ban
   * and its pause. The result is false if Redis did not confirm.
   */
  public CompletableFuture<Boolean> reset(String name, String key) {
    return handle
        .ask(frame -> frame.put(name).putOrEmpty(key), Native::rulesReset)
        .read(Reply::flag);
  }

  /** Saves the {@code state-file} now, if there is one, as after a grant that must not be lost. */
  public void save() throws IOException {
    handle.reply(Native::rulesSave).orIoError();
  }

  /**
   * Closes the connections to Redis, and saves and frees the state file, as before a checkpoint of
   * the JVM. Shared rules then decide as in an outage, until {@link #reconnect}.
   */
  public synchronized void disconnect() {
    handle.run(Native::rulesClose);
  }

  /**
   * Connects as a new node after {@link #disconnect}, and else does nothing. It waits for up to
   * {@code startup-wait}, and succeeds while Redis is down.
   *
   * @throws InvalidRulesException if a certificate's file can no longer be read, or the state file
   *     is in use
   */
  public synchronized void reconnect() {
    InvalidRulesException.check(handle.call(Native::rulesReopen));
  }

  /**
   * Saves the state file, joins the Redis thread and frees the rules. Calls that are under way
   * finish, later ones throw {@link IllegalStateException}, and open tickets can still be ended.
   */
  @Override
  public void close() {
    handle.close(Native::rulesClose);
  }

  /** The settings of {@link Rules} that come from the application, and not from the file. */
  public static final class Builder {
    private final RulesConfig config;
    private ManualClock clock;
    private String application;
    private boolean trustPrivateProxies;
    private boolean ignoreRedis;
    private boolean ignoreStateFile;
    private boolean redisUsesClock;
    private CredentialsProvider credentials;

    private Builder(RulesConfig config) {
      this.config = Objects.requireNonNull(config, "config");
    }

    /** Replaces the system clock. */
    public Builder clock(ManualClock clock) {
      this.clock = Objects.requireNonNull(clock, "clock");
      return this;
    }

    /**
     * For tests only: Redis decides by the {@link #clock} too, and not by its own. Every node that
     * shares its keys must have the same clock.
     */
    public Builder redisUsesClock(boolean use) {
      this.redisUsesClock = use;
      return this;
    }

    /** The default of {@code redis.application}, which keeps services apart in one Redis. */
    public Builder application(String application) {
      this.application = application;
      return this;
    }

    /** Trusts the private address ranges where {@code trusted-proxies} is not set. */
    public Builder trustPrivateProxies(boolean trust) {
      this.trustPrivateProxies = trust;
      return this;
    }

    /** Asks this provider for the credentials of each new connection to Redis. */
    public Builder credentials(CredentialsProvider provider) {
      this.credentials = Objects.requireNonNull(provider, "provider");
      return this;
    }

    /** Decides every rule locally, even if there is a {@code redis} block. */
    public Builder ignoreRedis(boolean ignore) {
      this.ignoreRedis = ignore;
      return this;
    }

    /** Neither loads nor saves, even if there is a {@code state-file}. */
    public Builder ignoreStateFile(boolean ignore) {
      this.ignoreStateFile = ignore;
      return this;
    }

    /**
     * Loads the rules.
     *
     * @throws InvalidRulesException if they have a mistake
     */
    public Rules build() {
      if (redisUsesClock && clock == null) {
        throw new IllegalStateException("redisUsesClock needs a clock");
      }
      byte[] result;
      try (Frame frame = ManualClock.enter(clock)) {
        config.putInto(frame.putOrEmpty(application));
        long time = ManualClock.address(clock);
        result =
            Native.rulesNew(
                frame.address(),
                time,
                trustPrivateProxies,
                ignoreRedis,
                ignoreStateFile,
                redisUsesClock,
                CredentialsRelay.of(credentials));
      }
      return new Rules(InvalidRulesException.check(result).number());
    }
  }
}
