package io.floodweir.bench.spring;

import java.util.Arrays;
import java.util.Locale;
import java.util.stream.Stream;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Starts the same small Boot service under each limiter. The rule never refuses. */
final class Services {
  static final String PATH = "/api/items";
  static final String[] FLOODWEIR = floodweir("ip");
  static final String[] BUCKET4J = {
    "bucket4j.enabled=true",
    "bucket4j.filters[0].url=/api/.*",
    "bucket4j.filters[0].metrics.enabled=false",
    "bucket4j.filters[0].rate-limits[0].cache-key=remoteAddr",
    "bucket4j.filters[0].rate-limits[0].bandwidths[0].capacity=1000000000",
    "bucket4j.filters[0].rate-limits[0].bandwidths[0].refill-capacity=1",
    "bucket4j.filters[0].rate-limits[0].bandwidths[0].time=1",
    "bucket4j.filters[0].rate-limits[0].bandwidths[0].unit=seconds"
  };

  enum Server {
    TOMCAT,
    NETTY;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  @RestController
  @EnableAutoConfiguration
  static class Items {
    @GetMapping(PATH)
    String items() {
      return "ok";
    }
  }

  private Services() {}

  static String[] floodweir(String key) {
    return new String[] {
      "floodweir.enabled=true",
      "floodweir.rules.api.match=/api/**",
      "floodweir.rules.api.key=" + key,
      "floodweir.rules.api.limit=1/s burst 1000000000"
    };
  }

  static ConfigurableApplicationContext start(Server server, String[] settings, Class<?>... beans) {
    SpringApplicationBuilder service = new SpringApplicationBuilder(Items.class).sources(beans);
    if (server == Server.NETTY) {
      service.properties(
          "spring.autoconfigure.exclude="
              + "org.springframework.boot.tomcat.autoconfigure.reactive"
              + ".TomcatReactiveWebServerAutoConfiguration");
    }
    return run(
        service.web(
            server == Server.TOMCAT ? WebApplicationType.SERVLET : WebApplicationType.REACTIVE),
        settings);
  }

  static ConfigurableApplicationContext run(SpringApplicationBuilder service, String... settings) {
    return service
        .properties(
            "server.port=0",
            "server.address=127.0.0.1",
            "server.shutdown=immediate",
            "server.tomcat.max-keep-alive-requests=-1",
            "spring.main.banner-mode=off",
            "logging.level.root=error",
            "floodweir.enabled=false",
            "bucket4j.enabled=false")
        .run(Arrays.stream(settings).map(setting -> "--" + setting).toArray(String[]::new));
  }

  static String[] with(String[] settings, String more) {
    return Stream.concat(Arrays.stream(settings), Stream.of(more)).toArray(String[]::new);
  }

  static String url(ConfigurableApplicationContext service) {
    return "http://127.0.0.1:" + service.getEnvironment().getProperty("local.server.port") + PATH;
  }
}
