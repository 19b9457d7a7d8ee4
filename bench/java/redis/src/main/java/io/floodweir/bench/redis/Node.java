package io.floodweir.bench.redis;

import io.floodweir.Fleet;
import io.github.bucket4j.distributed.proxy.optimization.DelayParameters;
import io.github.bucket4j.distributed.proxy.optimization.Optimization;
import io.github.bucket4j.distributed.proxy.optimization.Optimizations;
import io.lettuce.core.RedisClient;
import java.time.Duration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** One instance of a service, with connections of its own. */
final class Node implements AutoCloseable {
  enum Rival {
    FLOODWEIR("Floodweir"),
    BUCKET4J("Bucket4j"),
    BATCHING("Bucket4j, batching"),
    DELAYING("Bucket4j, delaying"),
    GATEWAY("Gateway");

    final String title;

    Rival(String title) {
      this.title = title;
    }
  }

  final Fleet fleet;
  private final RedisClient client;
  private final LettuceConnectionFactory connections;

  Node(int port) {
    String url = "redis://127.0.0.1:" + port;
    // A long deadline, so that no decision that is counted is a local one.
    fleet = Fleet.builder(url).timeout(Duration.ofSeconds(10)).connect();
    client = RedisClient.create(url);
    connections = new LettuceConnectionFactory("127.0.0.1", port);
    connections.afterPropertiesSet();
  }

  Contender limiter(Rival rival, int perSecond, int burst) {
    return switch (rival) {
      case FLOODWEIR -> Contender.floodweir(fleet, perSecond, burst);
      case GATEWAY -> Contender.gateway(connections, perSecond, burst);
      case BUCKET4J -> Contender.bucket4j(client, perSecond, burst, Optimization.NONE_OPTIMIZED);
      case BATCHING -> Contender.bucket4j(client, perSecond, burst, Optimizations.batching());
      // The bounds of Floodweir's leases: 100 ms, and 5% of the capacity over four nodes.
      case DELAYING ->
          Contender.bucket4j(
                  client,
                  perSecond,
                  burst,
                  Optimizations.delaying(new DelayParameters(burst / 80, Duration.ofMillis(100))))
              .continuingElsewhere();
    };
  }

  double pingMillis() {
    try (var connection = client.connect()) {
      double[] millis = new double[500];
      for (int i = 0; i < millis.length; i++) {
        long started = System.nanoTime();
        connection.sync().ping();
        millis[i] = (System.nanoTime() - started) / 1e6;
      }
      return Main.median(millis);
    }
  }

  @Override
  public void close() {
    long degraded = fleet.stats().degraded();
    fleet.close();
    connections.destroy();
    client.shutdown();
    if (degraded > 0) {
      throw new IllegalStateException("some decisions were not Redis's");
    }
  }
}
