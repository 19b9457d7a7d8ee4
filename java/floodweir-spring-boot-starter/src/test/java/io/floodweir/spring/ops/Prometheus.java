package io.floodweir.spring.ops;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.floodweir.spring.support.Manual;
import io.floodweir.spring.support.RedisServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;

/** A real {@code prometheus} from PATH, on loopback, with the shipped alert rules. */
record Prometheus(Process process, int port) implements AutoCloseable {
  static Prometheus scraping(int servicePort, Path folder) throws IOException {
    Path settings = folder.resolve("prometheus.yml");
    Files.writeString(
        settings,
        """
        global: {scrape_interval: 1s, evaluation_interval: 1s}
        rule_files: ['%s']
        scrape_configs:
          - job_name: shop
            metrics_path: /actuator/prometheus
            static_configs: [{targets: ['127.0.0.1:%d']}]
        """
            .formatted(Manual.ROOT.resolve("ops/alerts.yml"), servicePort));
    int port = RedisServer.freePort();
    Process process =
        new ProcessBuilder(
                "prometheus",
                "--config.file=" + settings,
                "--storage.tsdb.path=" + folder.resolve("data"),
                "--web.listen-address=127.0.0.1:" + port,
                "--log.level=error")
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    return new Prometheus(process, port);
  }

  /** The JSON answer to an instant query. */
  String query(String expression) throws IOException {
    return get("query?query=" + URLEncoder.encode(expression, UTF_8));
  }

  String get(String api) throws IOException {
    URI uri = URI.create("http://127.0.0.1:" + port + "/api/v1/" + api);
    try (InputStream body = uri.toURL().openStream()) {
      return new String(body.readAllBytes(), UTF_8);
    }
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
