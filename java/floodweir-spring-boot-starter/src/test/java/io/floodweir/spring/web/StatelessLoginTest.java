package io.floodweir.spring.web;

import static io.floodweir.spring.web.AuthenticationTest.statuses;
import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.support.Feature;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.net.URI;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseCookie;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.security.authentication.ReactiveAuthenticationManager;
import org.springframework.security.authentication.UserDetailsRepositoryReactiveAuthenticationManager;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.config.web.server.SecurityWebFiltersOrder;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.ReactiveSecurityContextHolder;
import org.springframework.security.core.context.SecurityContext;
import org.springframework.security.core.context.SecurityContextImpl;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.web.server.DefaultServerRedirectStrategy;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.context.NoOpServerSecurityContextRepository;
import org.springframework.security.web.server.context.ServerSecurityContextRepository;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;

/** A form login on WebFlux that keeps no session. The header "With" picks its variant. */
class StatelessLoginTest {
  @RegisterExtension
  static final SharedApps APPS =
      new SharedApps(app -> app.enable(Feature.SECURITY).with(Endpoints.class, Login.class));

  private TestApp app;

  private static boolean has(ServerWebExchange exchange, String variant) {
    return exchange.getRequest().getHeaders().getFirst("With").contains(variant);
  }

  private static Authentication signedIn(String name) {
    return UsernamePasswordAuthenticationToken.authenticated(name, null, List.of());
  }

  /** Like one that parses a token, it makes a new caller each time that it is asked. */
  static final class Tokens implements ServerSecurityContextRepository {
    @Override
    public Mono<Void> save(ServerWebExchange exchange, SecurityContext context) {
      return Mono.empty();
    }

    @Override
    public Mono<SecurityContext> load(ServerWebExchange exchange) {
      return Mono.fromSupplier(
          () -> has(exchange, "token") ? new SecurityContextImpl(signedIn("ann")) : null);
    }
  }

  static class Login {
    @Bean
    SecurityWebFilterChain chain(ServerHttpSecurity http) {
      return http.csrf(csrf -> csrf.disable())
          .securityContextRepository(new Tokens())
          .addFilterAt(Login::readForm, SecurityWebFiltersOrder.CSRF)
          .addFilterBefore(Login::signIn, SecurityWebFiltersOrder.FORM_LOGIN)
          .formLogin(
              login ->
                  login
                      .securityContextRepository(NoOpServerSecurityContextRepository.getInstance())
                      .authenticationSuccessHandler((web, user) -> answer(web.getExchange(), "in"))
                      .authenticationFailureHandler((web, e) -> answer(web.getExchange(), "out")))
          .build();
    }

    /** Takes an email address for a name, and makes the caller itself only for "own". */
    @Bean
    ReactiveAuthenticationManager manager() {
      var users =
          new UserDetailsRepositoryReactiveAuthenticationManager(
              name ->
                  Mono.just(User.withUsername(name.split("@")[0]).password("{noop}right").build())
                      .contextWrite(
                          context ->
                              name.equals("guarded") || name.equals("self")
                                  ? context.putAll(
                                      ReactiveSecurityContextHolder.withAuthentication(
                                              signedIn(name.equals("self") ? name : "system"))
                                          .readOnly())
                                  : context));
      return given ->
          users.authenticate(given).map(u -> u.getName().equals("own") ? signedIn("own") : u);
    }

    private static Mono<Void> readForm(ServerWebExchange exchange, WebFilterChain chain) {
      return has(exchange, "early-read")
          ? exchange.getFormData().then(chain.filter(exchange))
          : chain.filter(exchange);
    }

    private static Mono<Void> signIn(ServerWebExchange exchange, WebFilterChain chain) {
      return has(exchange, "filter")
          ? chain
              .filter(exchange)
              .contextWrite(ReactiveSecurityContextHolder.withAuthentication(signedIn("ann")))
          : chain.filter(exchange);
    }

    private static Mono<Void> answer(ServerWebExchange exchange, String outcome) {
      ServerHttpResponse response = exchange.getResponse();
      String query = has(exchange, "error") ? "?error" : "";
      response.addCookie(ResponseCookie.from("login", outcome).build());
      return new DefaultServerRedirectStrategy()
          .sendRedirect(exchange, URI.create("/" + outcome + query))
          .then(has(exchange, "complete") ? Mono.defer(response::setComplete) : Mono.empty());
    }
  }

  @BeforeEach
  void start() {
    app = APPS.on(Stack.NETTY, "rules.r.limit: 3/h");
  }

  private Reply logIn(String name, String password, String variant) {
    String form = "username=" + name + "&password=" + password;
    return app.post("/login", form, FilterTest.FORM[0], FilterTest.FORM[1], "With", variant);
  }

  @ParameterizedTest
  @CsvSource({
    "bob, nothing",
    "bob@shop.example, nothing",
    "own, nothing",
    "guarded, nothing",
    "bob, complete",
    "bob, early-read",
    "bob, token",
    "bob, filter"
  })
  void aRightPasswordIsChargedToItsUserAndNotAsAWrongOne(String name, String variant) {
    assertThat(statuses(3, () -> logIn(name, "right", variant))).containsOnly(302);
    Reply other = logIn("cat", "right", variant);
    assertThat(other.header("Location")).isEqualTo("/in");
    assertThat(other.header("Set-Cookie")).startsWith("login=in");
    Reply refused = logIn(name, "right", variant);
    assertThat(refused.status()).isEqualTo(429);
    assertThat(refused.header("Set-Cookie")).isNull();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "nothing",
        "complete",
        "token",
        "token complete",
        "token early-read",
        "filter",
        "filter token early-read complete"
      })
  void aWrongPasswordCountsWhoeverWasSignedIn(String variant) {
    assertThat(statuses(3, () -> logIn("ann", "guess", variant))).containsOnly(302);
    assertThat(logIn("cat", "right", "nothing").status()).isEqualTo(429);
  }

  @ParameterizedTest
  @CsvSource({"guarded, nothing", "self, error"})
  void aLookUpThatRunsAsAUserIsNoLogin(String name, String variant) {
    assertThat(statuses(3, () -> logIn(name, "guess", variant))).containsOnly(302);
    assertThat(logIn("cat", "right", "nothing").status()).isEqualTo(429);
  }
}
