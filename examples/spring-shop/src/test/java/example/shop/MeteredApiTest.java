package example.shop;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.ManualClock;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.http.HttpHeaders;

class MeteredApiTest {
  private final HttpClient client = HttpClient.newHttpClient();
  private final ManualClock clock = new ManualClock(Instant.parse("2027-01-01T00:00:00Z"));

  @TempDir Path data;

  private ConfigurableApplicationContext start() {
    return new SpringApplicationBuilder(ShopApplication.class)
        .initializers(context -> context.getBeanFactory().registerSingleton("clock", clock))
        .run("--server.port=0", "--shop.data=" + data);
  }

  private HttpResponse<String> call(ConfigurableApplicationContext shop, String method, String path)
      throws Exception {
    String port = shop.getEnvironment().getProperty("local.server.port");
    return client.send(
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + path))
            .header("Authorization", "Basic " + HttpHeaders.encodeBasicAuth("cleo", "secret", null))
            .method(method, HttpRequest.BodyPublishers.noBody())
            .build(),
        HttpResponse.BodyHandlers.ofString());
  }

  private static String month(int used, int toppedUp, int remaining, String end) {
    return "{\"used\":%d,\"toppedUp\":%d,\"remaining\":%d,\"resetsAt\":\"%sT00:00:00Z\"}"
        .formatted(used, toppedUp, remaining, end);
  }

  @Test
  void aMonthHasAnUpgradeATopUpAndARestart() throws Exception {
    try (ConfigurableApplicationContext shop = start()) {
      assertThat(call(shop, "GET", "/usage").body()).isEqualTo(month(0, 0, 2, "2027-01-20"));
      for (int status : new int[] {200, 200, 429}) {
        assertThat(call(shop, "GET", "/api/forecast").statusCode()).isEqualTo(status);
      }
      clock.advance(Duration.ofDays(5));
      assertThat(call(shop, "POST", "/upgrade").body()).isEqualTo(month(2, 0, 8, "2027-01-20"));
      assertThat(call(shop, "POST", "/top-up").body()).isEqualTo(month(2, 5, 13, "2027-01-20"));
      assertThat(call(shop, "GET", "/api/forecast").statusCode()).isEqualTo(200);
    }
    clock.advance(Duration.ofDays(5));
    try (ConfigurableApplicationContext shop = start()) {
      assertThat(call(shop, "GET", "/usage").body()).isEqualTo(month(3, 5, 12, "2027-01-20"));
      clock.set(Instant.parse("2027-01-20T00:00:00Z"));
      assertThat(call(shop, "GET", "/usage").body()).isEqualTo(month(0, 0, 10, "2027-02-20"));
    }
  }
}
