package io.floodweir.bench.engine;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.common.util.concurrent.RateLimiter;
import io.floodweir.Decision;
import io.floodweir.Identity;
import io.floodweir.Limit;
import io.floodweir.Limiter;
import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.RulesConfig;
import io.floodweir.Ticket;
import io.github.bucket4j.Bandwidth;
import io.github.bucket4j.Bucket;
import io.github.bucket4j.local.SynchronizationStrategy;
import io.github.resilience4j.ratelimiter.RateLimiterConfig;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;

/** The ways to decide one key. All calls are allowed, and no key recovers during a run. */
public enum Contender {
  /** Only makes the key, as all the others also do. */
  NOTHING(() -> key -> key.charAt(6)),
  EMPTY_CALL(() -> key -> EmptyCall.call(key.charAt(6))),
  CHECK(() -> floodweir(limiter -> key -> limiter.check(key).remaining())),
  TRY_ACQUIRE(() -> floodweir(limiter -> key -> limiter.tryAcquire(key) ? 1 : 0)),
  TRY_ACQUIRE_MANY(() -> floodweir(Contender::tryAcquireMany)),
  CHECK_MANY(() -> floodweir(Contender::checkMany)),
  THREE_CHECKS(() -> threeLimits(false)),
  CHECK_ALL(() -> threeLimits(true)),
  RULES(Contender::rules),
  ONE_STEP(Contender::oneStep),
  TWO_STEPS(Contender::twoSteps),
  BUCKET4J(() -> bucket4j(SynchronizationStrategy.LOCK_FREE)),
  BUCKET4J_SYNCHRONIZED(() -> bucket4j(SynchronizationStrategy.SYNCHRONIZED)),
  BUCKET4J_TRY(() -> tryConsume(SynchronizationStrategy.LOCK_FREE)),
  BUCKET4J_SYNCHRONIZED_TRY(() -> tryConsume(SynchronizationStrategy.SYNCHRONIZED)),
  BUCKET4J_CAFFEINE(Contender::bucket4jInCaffeine),
  GUAVA(Contender::guava),
  /** It has no keys, so it runs only with one. */
  RESILIENCE4J(Contender::resilience4j),
  PERMIT(Permits::floodweir),
  SENTINEL(Permits::sentinel),
  BULKHEADS(Permits::resilience4j);

  private static final long BURST = 1_000_000_000;
  private static final String LIMIT = "1/s burst " + BURST;
  private static final int MAX_KEYS = 2_000_000;

  private final Supplier<Decider> factory;

  Contender(Supplier<Decider> factory) {
    this.factory = factory;
  }

  Decider start() {
    return factory.get();
  }

  static Limiter limiter() {
    return Limiter.builder(Limit.parse(LIMIT)).maxKeys(MAX_KEYS).build();
  }

  private static Decider floodweir(Function<Limiter, Decider> use) {
    return use.apply(limiter());
  }

  private static Decider threeLimits(boolean atOnce) {
    Limiter a = limiter();
    Limiter b = limiter();
    Limiter c = limiter();
    return atOnce
        ? key ->
            Limiter.checkAll(a.charge("", 1), b.charge(key, 1), c.charge(key, 1)).isAllowed()
                ? 1
                : 0
        : key ->
            a.check("").isAllowed() && b.check(key).isAllowed() && c.check(key).isAllowed() ? 1 : 0;
  }

  private static Decider.Batched tryAcquireMany(Limiter limiter) {
    return keys -> {
      long sum = 0;
      for (boolean allowed : limiter.tryAcquireMany(keys)) {
        sum += allowed ? 1 : 0;
      }
      return sum;
    };
  }

  private static Decider.Batched checkMany(Limiter limiter) {
    return keys -> {
      long sum = 0;
      for (Decision decision : limiter.checkMany(keys)) {
        sum += decision.remaining();
      }
      return sum;
    };
  }

  private static Rules oneRule(String key) {
    String yaml = "floodweir: {rules: {api: {match: /api/**, key: '%s', limit: %s}}}";
    return Rules.of(RulesConfig.ofYaml(yaml.formatted(key, LIMIT)));
  }

  private static Request request() {
    return new Request("GET", "/api/orders/7").peer("192.0.2.1");
  }

  private static Decider rules() {
    Rules rules = oneRule("header:x-id");
    return key -> rules.check(request().header("x-id", key)).verdict().remaining();
  }

  private static Decider oneStep() {
    Rules rules = oneRule("user");
    return key -> rules.check(request(), new Identity().user(key)).verdict().remaining();
  }

  /** As around Spring Security, which tells who the caller is only after the first step. */
  private static Decider twoSteps() {
    Rules rules = oneRule("user");
    return key -> {
      Request request = request();
      Ticket ticket = rules.begin(request);
      return ticket.verdict().isAllowed()
          ? ticket.identify(request, new Identity().user(key)).verdict().remaining()
          : 0;
    };
  }

  private static Function<String, Bucket> buckets(SynchronizationStrategy strategy) {
    Bandwidth limit =
        Bandwidth.builder().capacity(BURST).refillGreedy(1, Duration.ofSeconds(1)).build();
    return key -> Bucket.builder().addLimit(limit).withSynchronizationStrategy(strategy).build();
  }

  private static Decider bucket4j(SynchronizationStrategy strategy) {
    Function<String, Bucket> buckets = inMap(buckets(strategy));
    return key -> buckets.apply(key).tryConsumeAndReturnRemaining(1).getRemainingTokens();
  }

  private static Decider tryConsume(SynchronizationStrategy strategy) {
    Function<String, Bucket> buckets = inMap(buckets(strategy));
    return key -> buckets.apply(key).tryConsume(1) ? 1 : 0;
  }

  private static Decider bucket4jInCaffeine() {
    Function<String, Bucket> make = buckets(SynchronizationStrategy.LOCK_FREE);
    Cache<String, Bucket> cache = Caffeine.newBuilder().maximumSize(MAX_KEYS).build();
    return key -> cache.get(key, make).tryConsumeAndReturnRemaining(1).getRemainingTokens();
  }

  /** Guava cannot tell what remains, and has no burst, so it gets a rate that is never reached. */
  private static Decider guava() {
    Function<String, RateLimiter> limiters = inMap(key -> RateLimiter.create(1e12));
    return key -> limiters.apply(key).tryAcquire() ? 1 : 0;
  }

  private static Decider resilience4j() {
    RateLimiterConfig config =
        RateLimiterConfig.custom()
            .limitForPeriod(Integer.MAX_VALUE)
            .limitRefreshPeriod(Duration.ofSeconds(1))
            .timeoutDuration(Duration.ZERO)
            .build();
    var limiter = io.github.resilience4j.ratelimiter.RateLimiter.of("shared", config);
    return key -> limiter.acquirePermission() ? 1 : 0;
  }

  /** Tries a plain read first, which is faster than {@code computeIfAbsent} alone. */
  static <T> Function<String, T> inMap(Function<String, T> make) {
    Map<String, T> map = new ConcurrentHashMap<>();
    return key -> {
      T known = map.get(key);
      return known != null ? known : map.computeIfAbsent(key, make);
    };
  }
}
