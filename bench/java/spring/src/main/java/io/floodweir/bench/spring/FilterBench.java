package io.floodweir.bench.spring;

import com.giffing.bucket4j.spring.boot.starter.config.cache.AbstractCacheResolverTemplate;
import com.giffing.bucket4j.spring.boot.starter.config.cache.SyncCacheResolver;
import com.giffing.bucket4j.spring.boot.starter.config.cache.jcache.JCacheCacheResolver;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.jcache.configuration.CaffeineConfiguration;
import io.floodweir.Rules;
import io.floodweir.bench.spring.Rounds.Cost;
import io.floodweir.bench.spring.Services.Server;
import io.github.bucket4j.caffeine.Bucket4jCaffeine;
import io.github.bucket4j.distributed.proxy.AbstractProxyManager;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import javax.cache.CacheManager;
import javax.cache.Caching;
import org.apache.catalina.connector.Request;
import org.apache.catalina.connector.Response;
import org.apache.catalina.core.StandardContext;
import org.apache.catalina.valves.ValveBase;
import org.springframework.boot.tomcat.servlet.TomcatServletWebServerFactory;
import org.springframework.boot.web.server.WebServerFactoryCustomizer;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;

/**
 * What each starter's filters add to a request. A real request is held inside Tomcat, and passed
 * through them again and again from changing addresses, so that attributes and headers cost what
 * they do in a service.
 */
final class FilterBench {
  private static final String[] ADDRESSES = Rounds.addresses();

  /** Hands Tomcat's request over, and keeps it open. */
  static final class Holder extends ValveBase
      implements WebServerFactoryCustomizer<TomcatServletWebServerFactory> {
    final CompletableFuture<Request> held = new CompletableFuture<>();
    final CompletableFuture<Void> release = new CompletableFuture<>();

    @Override
    public void customize(TomcatServletWebServerFactory factory) {
      factory.addContextValves(this);
    }

    @Override
    public void invoke(Request request, Response response) {
      held.complete(request);
      release.join();
    }
  }

  /** The store of the starter's own Caffeine example. */
  static final class JCache {
    @Bean
    SyncCacheResolver resolver() {
      CacheManager caches = Caching.getCachingProvider().getCacheManager();
      caches.createCache("buckets", new CaffeineConfiguration<String, byte[]>());
      return new JCacheCacheResolver(caches);
    }
  }

  /** The fastest store, written by hand: it keeps buckets as objects, not as bytes. */
  static final class Tuned extends AbstractCacheResolverTemplate<String>
      implements SyncCacheResolver {
    @Override
    public String castStringToCacheKey(String key) {
      return key;
    }

    @Override
    public boolean isAsync() {
      return false;
    }

    @Override
    public AbstractProxyManager<String> getProxyManager(String name) {
      return Bucket4jCaffeine.<String>builderFor(Caffeine.newBuilder()).build();
    }
  }

  private static final class HeldRequest implements Rounds.Contender, AutoCloseable {
    final ConfigurableApplicationContext service;
    private final Request request;
    private final FilterChain chain;
    private long reached;

    HeldRequest(String filterPackage, String[] settings, Class<?>... beans) {
      Class<?>[] all = Arrays.copyOf(beans, beans.length + 1);
      all[beans.length] = Holder.class;
      service = Services.start(Server.TOMCAT, settings, all);
      HttpClient.newBuilder()
          .version(HttpClient.Version.HTTP_1_1)
          .build()
          .sendAsync(
              HttpRequest.newBuilder(URI.create(Services.url(service))).build(),
              HttpResponse.BodyHandlers.discarding());
      request = service.getBean(Holder.class).held.join();
      chain = chainOf(filterPackage);
    }

    /** Every filter that the starter registered, in Tomcat's order. */
    private FilterChain chainOf(String filterPackage) {
      StandardContext context = (StandardContext) request.getContext();
      FilterChain rest = (request, response) -> reached++;
      for (int i = context.findFilterMaps().length - 1; i >= 0; i--) {
        String name = context.findFilterMaps()[i].getFilterName();
        Filter filter = context.findFilterDef(name).getFilter();
        if (filter.getClass().getName().startsWith(filterPackage)) {
          FilterChain next = rest;
          rest = (request, response) -> filter.doFilter(request, response, next);
        }
      }
      return rest;
    }

    @Override
    public void call(int client) throws Exception {
      long before = reached;
      request.setRemoteAddr(ADDRESSES[client]);
      chain.doFilter(request.getRequest(), request.getResponse().getResponse());
      if (reached == before) {
        throw new IllegalStateException("A request was refused");
      }
      request.getCoyoteRequest().getResponse().getMimeHeaders().recycle();
    }

    @Override
    public void close() {
      service.getBean(Holder.class).release.complete(null);
      service.close();
    }
  }

  private FilterBench() {}

  static void run() throws Exception {
    try (HeldRequest none = new HeldRequest("none", new String[0]);
        HeldRequest ours = new HeldRequest("io.floodweir", Services.FLOODWEIR);
        HeldRequest stock = new HeldRequest("com.giffing", Services.BUCKET4J, JCache.class);
        HeldRequest tuned = new HeldRequest("com.giffing", Services.BUCKET4J, Tuned.class)) {
      List<Cost> costs = Rounds.measure(none, ours, stock, tuned);
      String metrics = ours.service.getBean(Rules.class).prometheus();
      if (!metrics.contains("rate_limit_keys{policy=\"api\"} " + Rounds.CLIENTS)) {
        throw new IllegalStateException("Not every client was counted:\n" + metrics);
      }
      Cost added = costs.get(1).minus(costs.get(0));
      Rounds.printHeader("What the servlet filter adds, over 10 k clients", "Bucket4j's starter");
      print("on Caffeine's JCache", added, costs.get(2).minus(costs.get(0)));
      print("on a hand-written Caffeine store", added, costs.get(3).minus(costs.get(0)));
    }
  }

  private static void print(String peer, Cost ours, Cost peers) {
    Rounds.printRow("ns a request, peer " + peer, ours.nanos(), peers.nanos(), 0.25);
    Rounds.printRow("bytes a request, peer " + peer, ours.bytes(), peers.bytes(), 0.25);
  }
}
