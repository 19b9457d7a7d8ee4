package example.shop;

import io.floodweir.spring.servlet.ServletIdentityResolver;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.annotation.Order;
import org.springframework.http.HttpStatus;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.provisioning.InMemoryUserDetailsManager;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.authentication.HttpStatusEntryPoint;

/** Ordinary Spring Security, and one bean that tells Floodweir a customer's plan. */
@Configuration(proxyBeanMethods = false)
class Accounts {
  @Bean
  ServletIdentityResolver plans() {
    return (request, identity) -> {
      if (request.isUserInRole("PRO")) {
        identity.plan("pro");
      }
    };
  }

  @Bean
  UserDetailsService users() {
    return new InMemoryUserDetailsManager(
        user("ann", "FREE"), user("bob", "PRO"), user("cleo", "FREE"), user("admin", "ADMIN"));
  }

  private static UserDetails user(String name, String role) {
    return User.withUsername(name).password("{noop}secret").roles(role).build();
  }

  /** The paths that application.yml excludes must not check passwords. */
  @Bean
  @Order(0)
  SecurityFilterChain monitoring(HttpSecurity http) {
    return http.securityMatcher("/actuator/health", "/actuator/prometheus").build();
  }

  @Bean
  SecurityFilterChain security(HttpSecurity http) {
    // The session cookie is SameSite=Strict instead, which lets curl do without a CSRF token.
    return http.csrf(csrf -> csrf.disable())
        .formLogin(
            login ->
                login
                    .successHandler((request, response, user) -> response.setStatus(200))
                    .failureHandler((request, response, failure) -> response.setStatus(401)))
        .httpBasic(Customizer.withDefaults())
        .exceptionHandling(
            errors ->
                errors.authenticationEntryPoint(new HttpStatusEntryPoint(HttpStatus.UNAUTHORIZED)))
        .authorizeHttpRequests(
            requests ->
                requests
                    .requestMatchers("/api/search", "/error")
                    .permitAll()
                    .requestMatchers("/actuator/**")
                    .hasRole("ADMIN")
                    .anyRequest()
                    .authenticated())
        .build();
  }
}
