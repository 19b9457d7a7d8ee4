package io.floodweir.spring.reactive;

import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.identity.Passwords;
import io.floodweir.spring.request.LimitedRequest;
import java.util.List;
import org.springframework.core.Ordered;
import org.springframework.http.HttpStatus;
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

  private final Rules rules;
  private final EndWatching watching;
  private final Passwords passwords;
  private final ReactiveRoutes routes;
  private final SecondStep.Setup setup;
  private final boolean identityFollows;
  private final FormHttpMessageReader formReader;

  /** With {@code identityFollows}, rules that need one wait for {@link IdentityWebFilter}. */
  RateLimitWebFilter(
      Rules rules,
      Passwords passwords,
      ReactiveRoutes routes,
      SecondStep.Setup setup,
      boolean identityFollows,
      FormHttpMessageReader formReader) {
    this.rules = rules;
    watching = new EndWatching(rules);
    this.passwords = passwords;
    this.routes = routes;
    this.setup = setup;
    this.identityFollows = identityFollows;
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
    Request described = ReactiveRequests.describe(request, path, rules.needs(), passwords);
    boolean isForm = BufferedForm.isForm(request);
    if (!isForm || !rules.readsForm(request.getMethod().name(), path)) {
      return begin(described, isForm, exchange, chain);
    }
    return BufferedForm.read(exchange, formReader)
        .delayUntil(buffered -> buffered.getFormData().doOnNext(form -> add(form, described)))
        .onErrorMap(
            IllegalArgumentException.class,
            e -> new ResponseStatusException(HttpStatus.BAD_REQUEST, "The form is malformed"))
        // A form that cannot be read goes no further, but still counts against its sender.
        .onErrorResume(
            e -> begin(described, true, exchange, same -> Mono.error(e)).then(Mono.empty()))
        .flatMap(buffered -> begin(described, true, buffered, chain));
  }

  private void add(MultiValueMap<String, String> form, Request described) {
    for (String name : rules.needs().params()) {
      form.getOrDefault(name, List.of()).forEach(value -> described.form(name, value));
    }
  }

  private Mono<Void> begin(
      Request described, boolean isForm, ServerWebExchange exchange, WebFilterChain chain) {
    if (!rules.needs().route()) {
      return apply(described, isForm, exchange, chain);
    }
    return routes
        .find(exchange)
        .doOnNext(described::route)
        .then(Mono.defer(() -> apply(described, isForm, exchange, chain)));
  }

  private Mono<Void> apply(
      Request described, boolean isForm, ServerWebExchange exchange, WebFilterChain chain) {
    if (identityFollows) {
      Ticket ticket = rules.begin(described);
      ServerHttpRequest request = exchange.getRequest();
      if (ticket.needsIdentity()
          && passwords.mayBeIn(request.getMethod().name(), ReactiveRequests.path(request))) {
        ticket.foundPassword();
      }
      // An open ticket that needs no identity may still have to learn of a failed login.
      return pass(
          ticket,
          described,
          exchange,
          admitted ->
              ticket.isOpen()
                  ? new SecondStep(setup, ticket, described, isForm, admitted).watch(chain)
                  : chain.filter(admitted));
    }
    if (setup.resolvers().isEmpty() || !rules.needs().identity()) {
      return pass(rules.check(described), described, exchange, chain);
    }
    return ReactiveRequests.identify(exchange, setup.resolvers())
        .flatMap(identity -> pass(rules.check(described, identity), described, exchange, chain));
  }

  private Mono<Void> pass(
      Ticket ticket, Request described, ServerWebExchange exchange, WebFilterChain chain) {
    LimitedRequest limited = new LimitedRequest(ticket, rules, described, exchange::getAttribute);
    exchange.getAttributes().put(LimitedRequest.ATTRIBUTE, limited);
    exchange.getAttributes().put(RateLimitAttributes.CLIENT_ADDRESS, limited.clientAddress());
    Mono<Void> passed =
        setup.gate().pass(ticket, exchange, admitted -> handle(ticket, limited, admitted, chain));
    if (!ticket.isOpen()) {
      return passed;
    }
    // The client may leave just as its permit comes, so that no handler ever takes it over.
    return passed.doFinally(
        signal -> {
          if (signal == SignalType.CANCEL) {
            limited.releaseUnlessEnded();
          }
        });
  }

  private Mono<Void> handle(
      Ticket ticket, LimitedRequest limited, ServerWebExchange exchange, WebFilterChain chain) {
    if (!ticket.isOpen() && !watching.isNeeded()) {
      return chain.filter(exchange);
    }
    Completion completion =
        new Completion(
            limited,
            exchange,
            ticket.isOpen() && !rules.needs().attrs().isEmpty(),
            setup.gate().load());
    if (identityFollows) {
      exchange.getAttributes().put(Completion.ATTRIBUTE, completion);
    }
    return Mono.deferContextual(context -> completion.around(chain, context))
        .contextWrite(context -> context.put(LimitedRequest.ATTRIBUTE, limited));
  }
}
