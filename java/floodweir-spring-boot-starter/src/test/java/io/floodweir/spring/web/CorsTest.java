package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication.Type;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.CrossOrigin;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.cors.CorsConfiguration;
import org.springframework.web.cors.reactive.CorsWebFilter;
import org.springframework.web.filter.CorsFilter;
import org.springframework.web.reactive.config.WebFluxConfigurer;
import org.springframework.web.servlet.config.annotation.CorsRegistry;
import org.springframework.web.servlet.config.annotation.WebMvcConfigurer;

class CorsTest {
  static final String ORIGIN = "https://app.example";
  private static final String RULES = "rules.r: {key: ip, limit: 1/m}";

  @RegisterExtension
  static final SharedApps BY_FILTER =
      new SharedApps(app -> app.with(Endpoints.class, ByFilter.class));

  @RegisterExtension
  static final SharedApps BY_MAPPING =
      new SharedApps(app -> app.with(Endpoints.class, ByMapping.class, Annotated.class));

  static CorsConfiguration policy() {
    CorsConfiguration policy = new CorsConfiguration();
    policy.addAllowedOrigin(ORIGIN);
    policy.addExposedHeader("X-Own");
    return policy;
  }

  static class ByFilter {
    @Bean
    @ConditionalOnWebApplication(type = Type.SERVLET)
    CorsFilter corsFilter() {
      return new CorsFilter(request -> policy());
    }

    @Bean
    CorsWebFilter corsWebFilter() {
      return new CorsWebFilter(exchange -> policy());
    }
  }

  static class ByMapping {
    @Bean
    WebMvcConfigurer mvcCors() {
      return new WebMvcConfigurer() {
        @Override
        public void addCorsMappings(CorsRegistry registry) {
          registry.addMapping("/**").allowedOrigins(ORIGIN).exposedHeaders("X-Own");
        }
      };
    }

    @Bean
    WebFluxConfigurer fluxCors() {
      return new WebFluxConfigurer() {
        @Override
        public void addCorsMappings(org.springframework.web.reactive.config.CorsRegistry registry) {
          registry.addMapping("/**").allowedOrigins(ORIGIN).exposedHeaders("X-Own");
        }
      };
    }
  }

  @RestController
  static class Annotated {
    @CrossOrigin("https://partner.example")
    @GetMapping("/partner")
    String partner() {
      return "handled";
    }
  }

  static void assertThatABrowserCanReadTheRefusal(TestApp app, String path, String origin) {
    assertThat(app.get(path, "Origin", origin).status()).isEqualTo(200);
    Reply refused = app.get(path, "Origin", origin);
    assertThat(refused.status()).isEqualTo(429);
    assertThat(refused.headers("Access-Control-Allow-Origin")).containsExactly(origin);
    assertThat(String.join(",", refused.headers("Access-Control-Expose-Headers")))
        .contains("Retry-After", "X-RateLimit-Reset", "X-Own");
  }

  @ParameterizedTest
  @EnumSource
  void corsByFilterCoversTheRefusal(Stack stack) {
    assertThatABrowserCanReadTheRefusal(BY_FILTER.on(stack, RULES), "/x", ORIGIN);
  }

  @ParameterizedTest
  @EnumSource
  void corsByConfigurationCoversTheRefusal(Stack stack) {
    assertThatABrowserCanReadTheRefusal(BY_MAPPING.on(stack, RULES), "/x", ORIGIN);
  }

  @ParameterizedTest
  @EnumSource
  void corsByAnnotationCoversTheRefusal(Stack stack) {
    TestApp app = BY_MAPPING.on(stack, RULES);
    assertThatABrowserCanReadTheRefusal(app, "/partner", "https://partner.example");
  }

  @ParameterizedTest
  @EnumSource
  void aForbiddenOriginCannotReadTheRefusal(Stack stack) {
    TestApp app = BY_MAPPING.on(stack, RULES);
    app.get("/x");
    Reply refused = app.get("/x", "Origin", "https://other.example");
    assertThat(refused.status()).isIn(403, 429);
    assertThat(refused.header("Access-Control-Allow-Origin")).isNull();
  }
}
