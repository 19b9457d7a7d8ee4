package io.floodweir.bench.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.floodweir.bench.spring.Services.Server;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.file.Path;
import java.util.function.BiConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.context.annotation.Bean;
import org.springframework.core.io.ClassPathResource;
import org.springframework.web.server.WebFilter;

/** Requests a second under wrk, with the limiter and with only its headers, in alternating runs. */
final class ThroughputBench {
  private static final int WARM_UP = 8;
  private static final int MEASURED = 17;
  private static final Pattern RATE = Pattern.compile("Requests/sec:\\s+([\\d.]+)");

  static final class SameHeaders {
    @Bean
    Filter servletHeaders() {
      return (request, response, chain) -> {
        set(((HttpServletResponse) response)::setHeader);
        chain.doFilter(request, response);
      };
    }

    @Bean
    WebFilter reactiveHeaders() {
      return (exchange, chain) -> {
        set(exchange.getResponse().getHeaders()::set);
        return chain.filter(exchange);
      };
    }

    private static void set(BiConsumer<String, String> header) {
      header.accept("X-RateLimit-Limit", "1000000000");
      header.accept("X-RateLimit-Remaining", "999999999");
      header.accept("X-RateLimit-Reset", "1800000000");
    }
  }

  private ThroughputBench() {}

  static void run(Server server) throws IOException {
    String[] limited = Services.with(Services.FLOODWEIR, "floodweir.trusted-proxies=127.0.0.1");
    try (var ours = Services.start(server, limited);
        var bare = Services.start(server, new String[0], SameHeaders.class)) {
      double[] with = new double[MEASURED];
      double[] without = new double[MEASURED];
      double[] ratios = new double[MEASURED];
      for (int round = -WARM_UP; round < MEASURED; round++) {
        int i = Math.max(0, round);
        // Each goes first in turn, so that a JVM that is still speeding up favours neither.
        if (round % 2 == 0) {
          with[i] = wrk(Services.url(ours));
          without[i] = wrk(Services.url(bare));
        } else {
          without[i] = wrk(Services.url(bare));
          with[i] = wrk(Services.url(ours));
        }
        ratios[i] = with[i] / without[i];
      }
      double ratio = Rounds.median(ratios);
      Rounds.printHeader("Under wrk on " + server + ", over 10 k clients", "Only the headers");
      System.out.printf(
          "| requests a second; the ratio is the median of %d pairs | %.0f | %.0f | %.3f"
              + " | at least 0.95 | %s |%n",
          MEASURED,
          Rounds.median(with),
          Rounds.median(without),
          ratio,
          ratio >= 0.95 ? "met" : "missed");
    }
  }

  private static double wrk(String url) throws IOException {
    Path script = new ClassPathResource("clients.lua").getFile().toPath();
    Process wrk =
        new ProcessBuilder("wrk", "-t1", "-c16", "-d1s", "-s", script.toString(), url)
            .redirectErrorStream(true)
            .start();
    String report = new String(wrk.getInputStream().readAllBytes(), UTF_8);
    Matcher rate = RATE.matcher(report);
    if (!rate.find() || report.contains("Non-2xx")) {
      throw new IllegalStateException("wrk failed:\n" + report);
    }
    return Double.parseDouble(rate.group(1));
  }
}
