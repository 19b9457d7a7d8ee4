package io.floodweir.spring.reactive;

import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.identity.Credentials;
import java.util.List;
import org.springframework.core.Ordered;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.util.MultiValueMap;
import org.springframework.web.server.ResponseStatusException;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;
import reactor.core.publisher.SignalType;

/** Begins a request's ticket just before Spring Security, and ends it with the response. */
final class RateLimitWebFilter implements WebFilter, Ordered {
  private static final int SECURITY_ORDER = -100;
  private static final int UNKNOWN_STATUS = 0;

  private final Rules rules;
  private final Gate gate;
  private final boolean identityFollows;
  private final List<ReactiveIdentityResolver> resolvers;
  private final Logins logins;
  private final FormHttpMessageReader formReader;

  /** With {@code identityFollows}, rules that need one wait for {@link IdentityWebFilter}. */
  RateLimitWebFilter(
      Rules rules,
      Gate gate,
      boolean identityFollows,
      List<ReactiveIdentityResolver> resolvers,
      Logins logins,
      FormHttpMessageReader formReader) {
    this.rules = rules;
    this.gate = gate;
    this.identityFollows = identityFollows;
    this.resolvers = resolvers;
    this.logins = logins;
    this.formReader = formReader;
  }

  @Override
  public int getOrder() {
    return SECURITY_ORDER - 1;
  }

  @Override
  public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
    ServerHttpRequest request = exchange.getRequest();
    String path = ReactiveRequests.path(request);
    Request described = ReactiveRequests.describe(request, path, rules.needs().headers());
    if (!rules.readsForm(request.getMethod().name(), path) || !BufferedForm.isForm(request)) {
      return begin(described, exchange, chain);
    }
    return BufferedForm.read(exchange, formReader)
        .delayUntil(buffered -> buffered.getFormData().doOnNext(form -> add(form, described)))
        .onErrorMap(
            IllegalArgumentException.class,
            e -> new ResponseStatusException(HttpStatus.BAD_REQUEST, "The form is malformed"))
        // A form that cannot be read goes no further, but still counts against its sender.
        .onErrorResume(e -> begin(described, exchange, same -> Mono.error(e)).then(Mono.empty()))
        .flatMap(buffered -> begin(described, buffered, chain));
  }

  private void add(MultiValueMap<String, String> form, Request described) {
    for (String name : rules.needs().params()) {
      form.getOrDefault(name, List.of()).forEach(value -> described.form(name, value));
    }
  }

  private Mono<Void> begin(Request described, ServerWebExchange exchange, WebFilterChain chain) {
    if (resolvers.isEmpty() || !rules.needs().identity()) {
      return pass(rules.check(described), exchange, chain);
    }
    if (!identityFollows) {
      return ReactiveRequests.identify(exchange, resolvers)
          .flatMap(identity -> pass(rules.check(described, identity), exchange, chain));
    }
    String authorization = exchange.getRequest().getHeaders().getFirst(HttpHeaders.AUTHORIZATION);
    Mono<Boolean> hasPassword =
        Credentials.isPassword(authorization) ? Mono.just(true) : logins.includes(exchange);
    return hasPassword.flatMap(
        password -> {
          Ticket ticket = rules.begin(described.hasPassword(password));
          exchange
              .getAttributes()
              .put(IdentityWebFilter.BEGUN, new IdentityWebFilter.Begun(ticket, described));
          return pass(ticket, exchange, chain);
        });
  }

  private Mono<Void> pass(Ticket ticket, ServerWebExchange exchange, WebFilterChain chain) {
    return gate.pass(ticket, exchange, admitted -> handle(ticket, admitted, chain));
  }

  private Mono<Void> handle(Ticket ticket, ServerWebExchange exchange, WebFilterChain chain) {
    gate.load().requestStarted();
    Mono<Void> handled = chain.filter(exchange);
    if (!ticket.isOpen()) {
      return handled.doFinally(signal -> gate.load().requestEnded());
    }
    return handled
        .doOnError(error -> endOnceAnswered(ticket, exchange))
        .doFinally(
            signal -> {
              if (signal == SignalType.CANCEL && !exchange.getResponse().isCommitted()) {
                end(ticket, exchange, UNKNOWN_STATUS);
              } else if (signal != SignalType.ON_ERROR) {
                end(ticket, exchange, status(exchange));
              }
              gate.load().requestEnded();
            });
  }

  /** An error has no status until an exception handler, outside all filters, has answered it. */
  private static void endOnceAnswered(Ticket ticket, ServerWebExchange exchange) {
    Runnable end = () -> end(ticket, exchange, status(exchange));
    if (exchange.getResponse().isCommitted()) {
      end.run();
    } else {
      exchange.getResponse().beforeCommit(() -> Mono.fromRunnable(end));
    }
  }

  private static int status(ServerWebExchange exchange) {
    HttpStatusCode status = exchange.getResponse().getStatusCode();
    return status == null ? HttpStatus.OK.value() : status.value();
  }

  private static void end(Ticket ticket, ServerWebExchange exchange, int status) {
    RateLimitAttributes.end(
        ticket,
        status,
        exchange.getAttribute(RateLimitAttributes.ACTUAL_COST),
        exchange.getAttribute(RateLimitAttributes.AUTHENTICATION_FAILED));
  }
}
