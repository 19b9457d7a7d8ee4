package io.floodweir.spring.web;

import static org.springframework.security.config.Customizer.withDefaults;

import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication.Type;
import org.springframework.context.annotation.Bean;
import org.springframework.security.authentication.BadCredentialsException;
import org.springframework.security.authentication.ProviderManager;
import org.springframework.security.authentication.ReactiveAuthenticationManager;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.authority.AuthorityUtils;
import org.springframework.security.oauth2.jwt.BadJwtException;
import org.springframework.security.oauth2.jwt.Jwt;
import org.springframework.security.oauth2.server.resource.authentication.JwtAuthenticationProvider;
import org.springframework.security.oauth2.server.resource.authentication.JwtReactiveAuthenticationManager;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.server.SecurityWebFilterChain;
import reactor.core.publisher.Mono;

/**
 * Form login, Basic and JWT on both stacks. Every user's password is "secret", their one authority
 * is their name, and a token is "USER.PLAN.TENANT". The managers are built by hand, so they publish
 * no events.
 */
final class Secured {
  static final AtomicInteger PASSWORDS_CHECKED = new AtomicInteger();

  private Secured() {}

  private static Authentication checkPassword(Authentication given) {
    PASSWORDS_CHECKED.incrementAndGet();
    if (!"secret".equals(given.getCredentials())) {
      throw new BadCredentialsException("wrong password");
    }
    return UsernamePasswordAuthenticationToken.authenticated(
        given.getName(), null, AuthorityUtils.createAuthorityList(given.getName()));
  }

  private static Jwt decode(String token) {
    String[] parts = token.split("\\.");
    if (parts.length != 3) {
      throw new BadJwtException("not signed");
    }
    return Jwt.withTokenValue(token)
        .header("alg", "test")
        .subject(parts[0])
        .claim("https://shop.example/plan", parts[1])
        .claim("org", Map.of("id", parts[2]))
        .build();
  }

  @ConditionalOnWebApplication(type = Type.SERVLET)
  static class Mvc {
    @Bean
    SecurityFilterChain chain(HttpSecurity http) throws Exception {
      var tokens = new ProviderManager(new JwtAuthenticationProvider(Secured::decode));
      return http.csrf(csrf -> csrf.disable())
          .cors(cors -> cors.configurationSource(request -> CorsTest.policy()))
          .authenticationManager(Secured::checkPassword)
          .formLogin(withDefaults())
          .httpBasic(withDefaults())
          .oauth2ResourceServer(server -> server.jwt(jwt -> jwt.authenticationManager(tokens)))
          .authorizeHttpRequests(
              requests ->
                  requests
                      .requestMatchers("/public", "/error")
                      .permitAll()
                      .requestMatchers("/admin")
                      .denyAll()
                      .anyRequest()
                      .authenticated())
          .build();
    }
  }

  @ConditionalOnWebApplication(type = Type.REACTIVE)
  static class Flux {
    @Bean
    SecurityWebFilterChain chain(ServerHttpSecurity http) {
      var tokens = new JwtReactiveAuthenticationManager(t -> Mono.fromCallable(() -> decode(t)));
      return http.csrf(csrf -> csrf.disable())
          .cors(cors -> cors.configurationSource(exchange -> CorsTest.policy()))
          .anonymous(withDefaults())
          .formLogin(withDefaults())
          .httpBasic(withDefaults())
          .oauth2ResourceServer(server -> server.jwt(jwt -> jwt.authenticationManager(tokens)))
          .authorizeExchange(
              exchanges ->
                  exchanges
                      .pathMatchers("/public")
                      .permitAll()
                      .pathMatchers("/admin")
                      .denyAll()
                      .anyExchange()
                      .authenticated())
          .build();
    }

    @Bean
    ReactiveAuthenticationManager manager() {
      return given -> Mono.fromCallable(() -> checkPassword(given));
    }
  }
}
