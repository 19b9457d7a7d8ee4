package io.floodweir.spring.ops;

import io.floodweir.Account;
import io.floodweir.Identity;
import io.floodweir.KeyState;
import io.floodweir.Offender;
import io.floodweir.Request;
import io.floodweir.Rules;
import io.floodweir.RulesDescription;
import java.io.IOException;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.springframework.boot.actuate.endpoint.InvalidEndpointRequestException;
import org.springframework.boot.actuate.endpoint.annotation.DeleteOperation;
import org.springframework.boot.actuate.endpoint.annotation.Endpoint;
import org.springframework.boot.actuate.endpoint.annotation.ReadOperation;
import org.springframework.boot.actuate.endpoint.annotation.Selector;
import org.springframework.boot.actuate.endpoint.annotation.WriteOperation;

/** {@code /actuator/floodweir}: the rules in force, who is refused most, and one key's state. */
@Endpoint(id = "floodweir")
@SuppressWarnings("deprecation") // Boot 3.5 knows no other way to mark a parameter optional.
public class FloodweirEndpoint {
  final Rules rules;
  private final EventLog log;

  FloodweirEndpoint(Rules rules, EventLog log) {
    this.rules = rules;
    this.log = log;
  }

  /** The rules and limiters, this node's top refused identities, and the state of Redis. */
  @ReadOperation
  public Map<String, Object> overview() {
    RulesDescription description = rules.describe();
    Map<String, Object> overview = new LinkedHashMap<>();
    overview.put("rules", description.rules());
    overview.put("limiters", description.limiters());
    overview.put("exclude", description.exclude());
    overview.put("probes", description.probes());
    overview.put("exempt", description.exempt());
    overview.put("unless", description.unless());
    overview.put("trustedProxies", description.trustedProxies());
    description.stateFile().ifPresent(file -> overview.put("stateFile", file));
    overview.put("topRefused", rules.topRefused().stream().map(FloodweirEndpoint::view).toList());
    overview.putAll(RedisStatus.of(rules, log).details());
    return overview;
  }

  /** What one key has used and has left under a rule or limiter. Charges nothing. */
  @ReadOperation
  public Map<String, Object> state(
      @Selector String name,
      @org.springframework.lang.Nullable String key,
      @org.springframework.lang.Nullable String plan,
      @org.springframework.lang.Nullable String anchor) {
    KeyState state = ask(() -> rules.usage(name, new Account(key, plan, anchor)));
    Map<String, Object> view = new LinkedHashMap<>();
    view.put("rule", state.rule());
    view.put("identity", state.identity());
    view.put("shared", state.shared());
    view.put("limits", state.limits().stream().map(FloodweirEndpoint::view).toList());
    state.bannedFor().ifPresent(ban -> view.put("bannedFor", ban.toString()));
    state.pausedFor().ifPresent(pause -> view.put("pausedFor", pause.toString()));
    return view;
  }

  /**
   * {@code explain/METHOD}: the rules, keys and costs that a request would match. Charges nothing.
   * The parameters of type {@code Object} may be repeated. An array would also be split at commas.
   */
  @ReadOperation
  public Map<String, Object> explain(
      @Selector String operation,
      @Selector String method,
      String path,
      @org.springframework.lang.Nullable String peer,
      @org.springframework.lang.Nullable String route,
      @org.springframework.lang.Nullable Object header,
      @org.springframework.lang.Nullable String user,
      @org.springframework.lang.Nullable String apiKey,
      @org.springframework.lang.Nullable String tenant,
      @org.springframework.lang.Nullable String plan,
      @org.springframework.lang.Nullable Object role,
      @org.springframework.lang.Nullable Object attr) {
    if (!operation.equals("explain")) {
      return null;
    }
    Request request =
        new Request(method, path).peer(peer == null ? "192.0.2.1" : peer).route(route);
    Identity identity = new Identity().user(user).apiKey(apiKey).tenant(tenant).plan(plan);
    Explanations.each(role).forEach(identity::role);
    Explanations.eachPair("attr", attr, '=', identity::attr);
    Explanations.eachPair("header", header, ':', request::header);
    return Explanations.view(rules.explain(request, identity));
  }

  private static Map<String, Object> view(Offender offender) {
    Map<String, Object> view = new LinkedHashMap<>();
    view.put("rule", offender.rule());
    view.put("identity", offender.identity());
    view.put("count", offender.count());
    view.put("lastRefused", offender.lastRefused().truncatedTo(ChronoUnit.MILLIS).toString());
    return view;
  }

  // Times as text, as not every JSON mapper writes them.
  private static Map<String, Object> view(KeyState.LimitState state) {
    Map<String, Object> view = new LinkedHashMap<>();
    view.put("limit", state.limit());
    view.put("used", state.used());
    view.put("granted", state.granted());
    view.put("remaining", state.remaining());
    view.put("resetAfter", state.resetAfter().toString());
    view.put("resetsAt", state.resetsAt().truncatedTo(ChronoUnit.MILLIS).toString());
    view.put("degraded", state.degraded());
    return view;
  }

  // Actuator runs operations off the event loop, and Redis's deadline bounds the wait.
  static <T> T ask(Supplier<CompletableFuture<T>> question) {
    try {
      return question.get().join();
    } catch (IllegalArgumentException e) {
      throw new InvalidEndpointRequestException(e.getMessage(), e.getMessage(), e);
    }
  }

  /** The endpoint once {@code floodweir.spring.ops.allow-reset} is on. */
  @Endpoint(id = "floodweir")
  public static final class WithReset extends FloodweirEndpoint {
    WithReset(Rules rules, EventLog log) {
      super(rules, log);
    }

    /** Adds to a key's current calendar or fixed window, and saves the state file, if any. */
    @WriteOperation
    public Map<String, Object> grant(
        @Selector String name,
        long amount,
        @org.springframework.lang.Nullable String key,
        @org.springframework.lang.Nullable String plan,
        @org.springframework.lang.Nullable String anchor) {
      boolean confirmed = ask(() -> rules.grant(name, new Account(key, plan, anchor), amount));
      try {
        rules.save();
        return Map.of("confirmed", confirmed);
      } catch (IOException e) {
        // Not a failure, after which a client would grant again.
        return Map.of("confirmed", confirmed, "saveError", e.getMessage());
      }
    }

    /** Forgets what a key has used, under every plan, and lifts its ban. */
    @DeleteOperation
    public Map<String, Object> reset(
        @Selector String name, @org.springframework.lang.Nullable String key) {
      return Map.of("confirmed", ask(() -> rules.reset(name, key == null ? "" : key)));
    }
  }
}
