package io.floodweir.bench.redis;

import io.floodweir.Fleet;
import io.floodweir.SharedDecision;
import io.floodweir.SharedLimiter;
import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.distributed.AsyncBucketProxy;
import io.github.bucket4j.distributed.BucketProxy;
import io.github.bucket4j.distributed.ExpirationAfterWriteStrategy;
import io.github.bucket4j.distributed.proxy.optimization.Optimization;
import io.github.bucket4j.redis.lettuce.Bucket4jLettuce;
import io.lettuce.core.RedisClient;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.codec.RedisCodec;
import io.lettuce.core.codec.StringCodec;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.function.Function;
import java.util.function.Predicate;
import org.springframework.cloud.gateway.filter.ratelimit.RateLimiter;
import org.springframework.cloud.gateway.filter.ratelimit.RedisRateLimiter;
import org.springframework.core.io.ClassPathResource;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.ReactiveStringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;

/** A token bucket in Redis, on one shared connection, asked by a blocking call or for a future. */
record Contender(Predicate<String> blocking, Function<String, CompletableFuture<Boolean>> async) {

  private static final Executor ELSEWHERE = new ForkJoinPool(1);

  static Contender floodweir(Fleet fleet, int perSecond, int burst) {
    SharedLimiter limiter = fleet.limiter("bench", perSecond + "/s burst " + burst);
    return new Contender(
        limiter::tryAcquire, key -> limiter.checkAsync(key).thenApply(SharedDecision::isAllowed));
  }

  /** Its proxies are kept, which is its fastest use and what its batching needs. */
  static Contender bucket4j(
      RedisClient client, int perSecond, int burst, Optimization optimization) {
    var manager =
        Bucket4jLettuce.casBasedBuilder(
                client.connect(RedisCodec.of(StringCodec.UTF8, ByteArrayCodec.INSTANCE)))
            .expirationAfterWrite(
                ExpirationAfterWriteStrategy.basedOnTimeForRefillingBucketUpToMax(
                    Duration.ofSeconds(10)))
            .build();
    BucketConfiguration limit =
        BucketConfiguration.builder()
            .addLimit(band -> band.capacity(burst).refillGreedy(perSecond, Duration.ofSeconds(1)))
            .build();
    Function<String, BucketProxy> blocking =
        key -> manager.builder().withOptimization(optimization).build(key, () -> limit);
    Function<String, AsyncBucketProxy> async =
        key ->
            manager
                .asAsync()
                .builder()
                .withOptimization(optimization)
                .build(key, () -> CompletableFuture.completedFuture(limit));
    Map<String, BucketProxy> proxies = new ConcurrentHashMap<>();
    Map<String, AsyncBucketProxy> asyncProxies = new ConcurrentHashMap<>();
    return new Contender(
        key -> proxies.computeIfAbsent(key, blocking).tryConsume(1),
        key -> asyncProxies.computeIfAbsent(key, async).tryConsume(1));
  }

  static Contender gateway(LettuceConnectionFactory connections, int perSecond, int burst) {
    var source = new ClassPathResource("META-INF/scripts/request_rate_limiter.lua");
    @SuppressWarnings("unchecked")
    var script = (RedisScript<List<Long>>) (RedisScript<?>) RedisScript.of(source, List.class);
    var limiter = new RedisRateLimiter(new ReactiveStringRedisTemplate(connections), script, null);
    limiter
        .getConfig()
        .put(
            "bench",
            new RedisRateLimiter.Config().setReplenishRate(perSecond).setBurstCapacity(burst));
    Function<String, CompletableFuture<Boolean>> async =
        key -> limiter.isAllowed("bench", key).map(Contender::decidedByRedis).toFuture();
    return new Contender(key -> async.apply(key).join(), async);
  }

  /**
   * Moves what follows a pending answer to another thread. Bucket4j's delaying mode loses futures
   * if its own callbacks keep calling it.
   */
  Contender continuingElsewhere() {
    return new Contender(
        blocking,
        async.andThen(
            answer ->
                answer.isDone() ? answer : answer.thenApplyAsync(passed -> passed, ELSEWHERE)));
  }

  /** On an error Gateway allows the call, with -1 remaining. */
  private static boolean decidedByRedis(RateLimiter.Response response) {
    if ("-1".equals(response.getHeaders().get(RedisRateLimiter.REMAINING_HEADER))) {
      throw new IllegalStateException("Gateway's script failed");
    }
    return response.isAllowed();
  }
}
