package io.floodweir.spring.reactive;

import io.floodweir.Identity;
import io.floodweir.Request;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.request.Answers;
import io.floodweir.spring.request.LimitedRequest;
import java.security.Principal;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.reactivestreams.Publisher;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.HttpHeaders;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.http.server.reactive.ServerHttpResponseDecorator;
import org.springframework.util.MultiValueMap;
import org.springframework.web.ErrorResponse;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.ServerWebExchangeDecorator;
import org.springframework.web.server.WebFilterChain;
import org.springframework.web.server.WebSession;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.util.context.Context;
import reactor.util.context.ContextView;

/**
 * An exchange between its two steps. Either it reaches {@link IdentityWebFilter}, or a filter on
 * the way answers it. Whichever comes first applies the rules that need an identity.
 *
 * <p>Security's login filter tells neither its URL nor its outcome. So a login is noticed by its
 * reading a form with a password, and it has succeeded if Security then acts for a new caller. That
 * caller is in the context in which the session or the response is used. A bare redirect uses no
 * context, so for a form the writes to the context are observed too.
 */
final class SecondStep extends ServerWebExchangeDecorator {
  private static final String ATTRIBUTE = SecondStep.class.getName();
  private static final String PASSWORD_FIELD = "password";
  private static final String USERNAME_FIELD = "username";
  private static final Pattern ERROR_PARAMETER = Pattern.compile("[?&]error([=&]|$)");
  private static final int UNAUTHORIZED = 401;
  private static final Log LOG = LogFactory.getLog(SecondStep.class);

  /** What all exchanges share. */
  record Setup(Gate gate, List<ReactiveIdentityResolver> resolvers, Logins logins) {}

  private final Setup setup;
  private final Ticket ticket;
  private final Request described;
  private final ServerHttpResponse watched;

  /** Null unless the request has a form and Security is present. */
  private final FormLogin login;

  private volatile boolean pending = true;
  private volatile boolean foundPassword;

  /** The context in which the session or the response was last used. It holds Security's caller. */
  private volatile ContextView lastContext = Context.empty();

  SecondStep(
      Setup setup, Ticket ticket, Request described, boolean isForm, ServerWebExchange exchange) {
    super(exchange);
    this.setup = setup;
    this.ticket = ticket;
    this.described = described;
    login = isForm && setup.logins() != Logins.NONE ? new FormLogin(setup.logins()) : null;
    watched = new WatchedResponse(exchange.getResponse());
    exchange.getAttributes().put(ATTRIBUTE, this);
  }

  /** Null unless the exchange still waits for its second step. */
  static SecondStep pendingFor(ServerWebExchange exchange) {
    return exchange.getAttribute(ATTRIBUTE) instanceof SecondStep step && step.pending
        ? step
        : null;
  }

  /** Runs the filters that follow, and notices if one reads a password or answers the request. */
  Mono<Void> watch(WebFilterChain chain) {
    Mono<Void> filters = chain.filter(this);
    if (login != null) {
      filters = filters.contextWrite(context -> new ObservedContext(context, login::onWrite));
    }
    return filters
        .then(Mono.defer(() -> answer(Completion.status(this), false)))
        .onErrorResume(Refused.class, stop -> refuse(stop.verdict, false).thenReturn(false))
        .onErrorResume(
            error ->
                answer(statusOf(error), false)
                    .filter(allowed -> allowed)
                    .flatMap(allowed -> Mono.error(error)))
        .then();
  }

  private static int statusOf(Throwable error) {
    return error instanceof ErrorResponse known
        ? known.getStatusCode().value()
        : LimitedRequest.UNKNOWN_STATUS;
  }

  /** The step of an exchange that has passed every filter. */
  Mono<Void> identify(ServerWebExchange passed, WebFilterChain chain) {
    pending = false;
    if (!ticket.needsIdentity()) {
      return chain.filter(passed);
    }
    return ReactiveRequests.identify(passed, setup.resolvers())
        .flatMap(
            identity -> setup.gate().pass(ticket.identify(described, identity), passed, chain));
  }

  /**
   * The step of an exchange that a filter is answering. False if a refusal has been sent instead.
   */
  private Mono<Boolean> answer(int status, boolean writes) {
    if (!pending || getDelegate().getResponse().isCommitted()) {
      return Mono.just(true);
    }
    pending = false;
    Mono<Boolean> forCaller = status == UNAUTHORIZED ? Mono.empty() : answerForCaller();
    return forCaller
        .switchIfEmpty(Mono.defer(() -> answerForNobody(status, writes)))
        .contextWrite(lastContext);
  }

  /** Empty if nobody is signed in, or if a password was read and signed nobody in. */
  private Mono<Boolean> answerForCaller() {
    Mono<Boolean> answer = setup.logins().caller().flatMap(this::answerFor);
    if (!foundPassword) {
      return answer;
    }
    return Mono.deferContextual(
            context -> login.predatesPassword(context) ? Mono.<Boolean>empty() : answer)
        .switchIfEmpty(
            redirectsToError()
                ? Mono.empty()
                : login.successContext().flatMap(answer::contextWrite));
  }

  /** As Security's failure handler does, whomever the user look-up has run as. */
  private boolean redirectsToError() {
    String location = getResponse().getHeaders().getFirst(HttpHeaders.LOCATION);
    return location != null && ERROR_PARAMETER.matcher(location).find();
  }

  private Mono<Boolean> answerFor(Principal caller) {
    ServerWebExchange signedIn = getDelegate().mutate().principal(Mono.just(caller)).build();
    Identity identity = new Identity();
    return Flux.fromIterable(setup.resolvers())
        .concatMap(
            resolver ->
                Mono.defer(() -> resolver.resolve(signedIn, identity))
                    // It may count on one of the filters that this exchange did not reach.
                    .doOnError(
                        e -> LOG.debug("A resolver failed on a request that Security answered", e))
                    .onErrorComplete())
        .then(Mono.defer(() -> passes(ticket.identify(described, identity), false)));
  }

  private Mono<Boolean> answerForNobody(int status, boolean writes) {
    Object failed = getAttribute(RateLimitAttributes.AUTHENTICATION_FAILED);
    if (!writes && failed == null && status / 100 == 2) {
      // It may be a login that put its token in a header, so it is neither refused nor a wrong
      // password.
      return setup
          .gate()
          .verdict(ticket.identify(described.hasPassword(false), null))
          .thenReturn(true);
    }
    if (foundPassword) {
      getAttributes().put(RateLimitAttributes.AUTHENTICATION_FAILED, true);
    }
    return passes(
        ticket.unauthenticated(
            foundPassword ? UNAUTHORIZED : LimitedRequest.countedStatus(status, failed)),
        true);
  }

  private Mono<Boolean> passes(Ticket stepped, boolean keepCookies) {
    return setup
        .gate()
        .verdict(stepped)
        .flatMap(
            verdict -> {
              if (!verdict.isAllowed()) {
                return refuse(verdict, keepCookies).thenReturn(false);
              }
              verdict.headers(getResponse().getHeaders(), HttpHeaders::set);
              return Mono.just(true);
            });
  }

  /** A logout must keep its cookies, and a login that is refused must not hand out a session. */
  private Mono<Void> refuse(Verdict verdict, boolean keepCookies) {
    pending = false;
    ServerHttpResponse response = getDelegate().getResponse();
    List<String> names = new ArrayList<>();
    response.getHeaders().forEach((name, values) -> names.add(name));
    // Spring 6 and 7 share no method that removes a header.
    names.stream()
        .filter(Answers::isPartOfAnswer)
        .forEach(name -> response.getHeaders().put(name, List.of()));
    if (!keepCookies) {
      // The session adds its cookie at the commit.
      response.beforeCommit(() -> Mono.fromRunnable(() -> response.getCookies().clear()));
    }
    return setup.gate().refusals().refuse(getDelegate(), verdict);
  }

  @Override
  public Mono<MultiValueMap<String, String>> getFormData() {
    return super.getFormData()
        .delayUntil(
            form ->
                pending && login != null && form.containsKey(PASSWORD_FIELD)
                    ? requirePassword(form.getFirst(USERNAME_FIELD))
                    : Mono.empty());
  }

  /** Fails with {@link Refused} if the address has no wrong passwords left. */
  private Mono<Void> requirePassword(String username) {
    foundPassword = true;
    return Mono.deferContextual(
            context -> {
              login.onPasswordRead(context, username);
              return setup.gate().verdict(ticket.foundPassword());
            })
        .flatMap(verdict -> verdict.isAllowed() ? Mono.empty() : Mono.error(new Refused(verdict)));
  }

  @Override
  public Mono<WebSession> getSession() {
    return pending ? noteContext().then(super.getSession()) : super.getSession();
  }

  private Mono<Void> noteContext() {
    return Mono.deferContextual(context -> Mono.fromRunnable(() -> lastContext = context));
  }

  // Handlers get the server's own response, which can send a file without copying it.
  @Override
  public ServerHttpResponse getResponse() {
    return pending ? watched : super.getResponse();
  }

  private final class WatchedResponse extends ServerHttpResponseDecorator {
    WatchedResponse(ServerHttpResponse response) {
      super(response);
    }

    private Mono<Boolean> mayWrite() {
      return noteContext().then(Mono.defer(() -> answer(Completion.status(SecondStep.this), true)));
    }

    @Override
    public Mono<Void> writeWith(Publisher<? extends DataBuffer> body) {
      return mayWrite().flatMap(allowed -> allowed ? super.writeWith(body) : discard(body));
    }

    @Override
    public Mono<Void> writeAndFlushWith(Publisher<? extends Publisher<? extends DataBuffer>> body) {
      return mayWrite()
          .flatMap(allowed -> allowed ? super.writeAndFlushWith(body) : discard(Flux.concat(body)));
    }

    @Override
    public Mono<Void> setComplete() {
      return mayWrite().flatMap(allowed -> super.setComplete());
    }

    private static Mono<Void> discard(Publisher<? extends DataBuffer> body) {
      return Flux.from(body).doOnNext(buffer -> DataBufferUtils.release(buffer)).then();
    }
  }

  /** Stops a login filter before it checks a password. */
  private static final class Refused extends RuntimeException {
    private static final long serialVersionUID = 1;

    private final transient Verdict verdict;

    Refused(Verdict verdict) {
      super("Refused by a rate limit", null, false, false);
      this.verdict = verdict;
    }
  }
}
