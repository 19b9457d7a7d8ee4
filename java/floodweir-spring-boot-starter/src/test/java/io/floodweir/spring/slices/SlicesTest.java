package io.floodweir.spring.slices;

import static org.assertj.core.api.Assertions.assertThat;
import static org.springframework.test.web.servlet.request.MockMvcRequestBuilders.get;

import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringBootVersion;
import org.springframework.test.context.TestPropertySource;
import org.springframework.test.web.reactive.server.WebTestClient;
import org.springframework.test.web.servlet.MockMvc;

/** {@code @WebMvcTest} and {@code @WebFluxTest} apply the limits, with nothing imported. */
class SlicesTest {
  private interface Client {
    int status(String path, String user) throws Exception;

    default List<Integer> thrice(String path, String user) throws Exception {
      return List.of(status(path, user), status(path, user), status(path, user));
    }
  }

  private static void assertLimits(Client client) throws Exception {
    assertThat(client.thrice("/plain", "ann")).containsExactly(200, 200, 429);
    assertThat(client.thrice("/annotated", "ann")).containsExactly(200, 429, 429);
    // Only Boot 4 lets a library add to the components that a slice scans for.
    boolean knowsUsers = !SpringBootVersion.getVersion().startsWith("3.");
    assertThat(client.status("/plain", "bob")).isEqualTo(knowsUsers ? 200 : 429);
  }

  @Nested
  @MvcSlice
  @TestPropertySource(properties = {Shop.RULE, Shop.MATCH, Shop.LIMITER, Shop.STATE_FILE})
  class Mvc {
    @Test
    void rulesAndAnnotationsApply(@Autowired MockMvc mvc) throws Exception {
      assertLimits(
          (path, user) ->
              mvc.perform(get(path).header("User", user)).andReturn().getResponse().getStatus());
    }
  }

  @Nested
  @FluxSlice
  @TestPropertySource(properties = {Shop.RULE, Shop.MATCH, Shop.LIMITER, Shop.STATE_FILE})
  class Flux {
    @Test
    void rulesAndAnnotationsApply(@Autowired WebTestClient web) throws Exception {
      WebTestClient patient = web.mutate().responseTimeout(Duration.ofMinutes(1)).build();
      assertLimits(
          (path, user) ->
              patient
                  .get()
                  .uri(path)
                  .header("User", user)
                  .exchange()
                  .returnResult(String.class)
                  .getStatus()
                  .value());
    }
  }

  @Nested
  @MvcSlice
  @TestPropertySource(properties = {Shop.RULE, Shop.LIMITER, "floodweir.enabled=false"})
  class Disabled {
    @Test
    void aControllerStillGetsItsRules(@Autowired MockMvc mvc) throws Exception {
      Client client = (path, user) -> mvc.perform(get(path)).andReturn().getResponse().getStatus();
      assertThat(client.thrice("/annotated", "ann")).containsOnly(200);
    }
  }
}
