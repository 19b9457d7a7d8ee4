package example.shop;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.ManualClock;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.test.context.TestConfiguration;
import org.springframework.boot.webmvc.test.autoconfigure.AutoConfigureMockMvc;
import org.springframework.context.annotation.Bean;
import org.springframework.test.web.servlet.assertj.MockMvcTester;

@SpringBootTest(properties = "floodweir.state-file=")
@AutoConfigureMockMvc
class SearchLimitTest {
  @TestConfiguration
  static class FrozenTime {
    @Bean
    ManualClock clock() {
      return new ManualClock(Instant.parse("2027-01-01T00:00:00Z"));
    }
  }

  @Test
  void aVisitorGetsThreeSearchesAnHour(@Autowired MockMvcTester mvc, @Autowired ManualClock clock) {
    for (int i = 0; i < 3; i++) {
      assertThat(mvc.get().uri("/api/search")).hasStatusOk();
    }
    assertThat(mvc.get().uri("/api/search")).hasStatus(429).hasHeader("Retry-After", "1200");

    clock.advance(Duration.ofMinutes(20));
    assertThat(mvc.get().uri("/api/search")).hasStatusOk();
  }
}
