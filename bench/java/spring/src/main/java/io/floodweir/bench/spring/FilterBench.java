package io.floodweir.bench.spring;

import com.giffing.bucket4j.spring.boot.starter.config.cache.AbstractCacheResolverTemplate;
import com.giffing.bucket4j.spring.boot.starter.config.cache.SyncCacheResolver;
import com.giffing.bucket4j.spring.boot.starter.config.cache.jcache.JCacheCacheResolver;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.jcache.configuration.CaffeineConfiguration;
import io.floodweir.Rules;
import io.floodweir.bench.spring.Rounds.Cost;
import io.floodweir.bench.spring.Services.Server;
import io.floodweir.spring.servlet.ServletIdentityResolver;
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

  /** With a resolver, the starter takes two steps, as it does around Spring Security. */
  static final class Users {
    @Bean
    ServletIdentityResolver users() {
      return (request, identity) -> identity.user(request.getRemoteAddr());
    }
  }

  private static final class HeldRequest implements Rounds.Contender, AutoCloseable {
    final ConfigurableApplicationContext service;
    private final Request request;
    private final FilterChain chain;
    private int filters;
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
          filters++;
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
    String[] byUser = Services.floodweir("user");
    String[] identifyFirst = Services.with(byUser, "floodweir.spring.identify-first=true");
    try (HeldRequest none = new HeldRequest("none", new String[0]);
        HeldRequest ours = new HeldRequest("io.floodweir", Services.FLOODWEIR);
        HeldRequest oneStep = new HeldRequest("io.floodweir", identifyFirst, Users.class);
        HeldRequest twoSteps = new HeldRequest("io.floodweir", byUser, Users.class);
        HeldRequest stock = new HeldRequest("com.giffing", Services.BUCKET4J, JCache.class);
        HeldRequest tuned = new HeldRequest("com.giffing", Services.BUCKET4J, Tuned.class)) {
      List<Cost> costs = Rounds.measure(ours, oneStep, twoSteps, stock, tuned, none);
      List<Cost> added = costs.stream().map(cost -> cost.minus(costs.get(5))).toList();
      requireCounted(ours, 1);
      requireCounted(oneStep, 1);
      requireCounted(twoSteps, 2);
      print("What the servlet filter adds", added.get(0), added.get(3), added.get(4));
      print(
          "What two steps add, as with Spring Security", added.get(2), added.get(3), added.get(4));
      Rounds.printHeader("Two steps beside one, for a rule keyed by user", "In one step");
      Rounds.printRow("ns a request", added.get(2).nanos(), added.get(1).nanos(), 1.3);
    }
  }

  private static void requireCounted(HeldRequest ours, int steps) {
    String metrics = ours.service.getBean(Rules.class).prometheus();
    if (ours.filters != steps
        || !metrics.contains("rate_limit_keys{policy=\"api\"} " + Rounds.CLIENTS)) {
      throw new IllegalStateException(
          "Not every client was counted in %d steps:%n%s".formatted(steps, metrics));
    }
  }

  private static void print(String title, Cost ours, Cost stock, Cost tuned) {
    Rounds.printHeader(title + ", over 10 k clients", "Bucket4j's starter");
    print("on Caffeine's JCache", ours, stock);
    print("on a hand-written Caffeine store", ours, tuned);
  }

  private static void print(String peer, Cost ours, Cost peers) {
    Rounds.printRow("ns a request, peer " + peer, ours.nanos(), peers.nanos(), 0.25);
    Rounds.printRow("bytes a request, peer " + peer, ours.bytes(), peers.bytes(), 0.25);
  }
}
