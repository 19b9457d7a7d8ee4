package io.floodweir.spring.support;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.awaitility.Awaitility.await;

import io.floodweir.ManualClock;
import io.floodweir.spring.RequestLoad;
import io.floodweir.spring.request.EmbeddedServer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.boot.env.YamlPropertySourceLoader;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.env.PropertySource;
import org.springframework.core.io.ByteArrayResource;

/** A Boot application on a real server on loopback. It uses only what Boot 3.5 and 4 share. */
public record TestApp(ConfigurableApplicationContext context) implements AutoCloseable {
  /** Where the manual clock starts: a midnight, so at the start of every window. */
  public static final Instant START = Instant.ofEpochSecond(1798848000);

  private static final HttpClient CLIENT =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  public static Builder on(Stack stack) {
    return new Builder(stack);
  }

  public static List<PropertySource<?>> parse(String name, String yaml) {
    try {
      return new YamlPropertySourceLoader()
          .load(name, new ByteArrayResource(yaml.getBytes(UTF_8), name));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public int port() {
    return context.getEnvironment().getRequiredProperty("local.server.port", Integer.class);
  }

  public <T> T bean(Class<T> type) {
    return context.getBean(type);
  }

  /** The rules' clock, which stands still until a test moves it. */
  public ManualClock clock() {
    return bean(ManualClock.class);
  }

  /** Waits until the filter has ended every ticket, which may be just after the response. */
  public void awaitIdle() {
    await()
        .atMost(Duration.ofMinutes(1))
        .pollDelay(Duration.ZERO)
        .pollInterval(Duration.ofMillis(2))
        .until(() -> bean(RequestLoad.class).inFlight() == 0);
  }

  public Reply get(String target, String... headers) {
    return send("GET", target, "", headers);
  }

  public Reply post(String target, String body, String... headers) {
    return send("POST", target, body, headers);
  }

  /** Headers are names and values in turn. */
  public Reply send(String method, String target, String body, String... headers) {
    return sendAsync(method, target, body, headers).join();
  }

  public CompletableFuture<Reply> sendAsync(
      String method, String target, String body, String... headers) {
    HttpRequest.Builder request =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port() + target))
            .timeout(Duration.ofMinutes(2))
            .method(method, HttpRequest.BodyPublishers.ofString(body));
    if (headers.length > 0) {
      request.headers(headers);
    }
    // Boot 3's Reactor Netty now and then never reads a connection's next request, with or without
    // the starter.
    if (EmbeddedServer.of(context).getClass().getName().contains(".embedded.netty.")) {
      request.header("Connection", "close");
    }
    return CLIENT
        .sendAsync(request.build(), HttpResponse.BodyHandlers.ofString())
        .thenApply(reply -> new Reply(reply.statusCode(), reply.headers(), reply.body()));
  }

  @Override
  public void close() {
    context.close();
  }

  @EnableAutoConfiguration
  static class Root {}

  public static final class Builder {

    private final Stack stack;
    private final Set<Feature> features = EnumSet.noneOf(Feature.class);
    private final List<String> arguments = new ArrayList<>();
    private final SpringApplicationBuilder application = new SpringApplicationBuilder(Root.class);
    private Server server;
    private String yaml = "";
    private boolean manualClock = true;

    private Builder(Stack stack) {
      this.stack = stack;
      server = stack == Stack.TOMCAT ? Server.TOMCAT : Server.NETTY;
    }

    /** Runs the stack's framework on another server than its usual one. */
    public Builder server(Server server) {
      this.server = server;
      return this;
    }

    /** The text of {@code application.yml}. */
    public Builder yaml(String yaml) {
      this.yaml = yaml;
      return this;
    }

    /** Each is {@code name=value}, and wins over the YAML. */
    public Builder properties(String... properties) {
      for (String property : properties) {
        arguments.add("--" + property);
      }
      return this;
    }

    public Builder with(Class<?>... beans) {
      application.sources(beans);
      return this;
    }

    public Builder enable(Feature... wanted) {
      features.addAll(List.of(wanted));
      if (features.contains(Feature.GATEWAY)) {
        features.add(Feature.CLOUD);
      }
      return this;
    }

    public Builder systemClock() {
      manualClock = false;
      return this;
    }

    public TestApp start() {
      return new TestApp(
          application
              .web(stack == Stack.TOMCAT ? WebApplicationType.SERVLET : WebApplicationType.REACTIVE)
              .registerShutdownHook(false)
              .properties(
                  "server.port=0",
                  "server.address=127.0.0.1",
                  "server.shutdown=immediate",
                  // Under WebFlux, with or without the starter, a reused processor of a client that
                  // has left may hang up on the next one.
                  "server.tomcat.processor-cache=" + (stack == Stack.TOMCAT ? 200 : 0),
                  "spring.main.banner-mode=off",
                  "spring.reactor.netty.shutdown-quiet-period=0s",
                  "logging.level.root=warn",
                  "floodweir.spring.gateway.enabled=" + features.contains(Feature.GATEWAY),
                  "spring.autoconfigure.exclude=" + String.join(",", unwanted()))
              .initializers(context -> prepare((GenericApplicationContext) context))
              .run(arguments.toArray(String[]::new)));
    }

    private void prepare(GenericApplicationContext context) {
      for (PropertySource<?> source : parse("application.yml", yaml)) {
        context.getEnvironment().getPropertySources().addBefore("defaultProperties", source);
      }
      if (manualClock) {
        context.registerBean(ManualClock.class, () -> new ManualClock(START));
      }
      server.boot3Factory(stack).ifPresent(factory -> context.registerBean(factory));
    }

    private List<String> unwanted() {
      return ImportCandidates.load(AutoConfiguration.class, null).getCandidates().stream()
          .filter(name -> name.startsWith("org.springframework."))
          .filter(name -> !features.containsAll(Feature.neededBy(name)) || server.isAnothers(name))
          .toList();
    }
  }
}
