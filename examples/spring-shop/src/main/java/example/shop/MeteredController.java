package example.shop;

import io.floodweir.Account;
import io.floodweir.KeyState.LimitState;
import io.floodweir.Rules;
import io.floodweir.spring.servlet.ServletUsage;
import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.time.Instant;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** Forecasts are sold by the month. A real shop would take payment for an upgrade or a top-up. */
@RestController
class MeteredController {
  private static final String RULE = "forecasts";
  private static final long TOP_UP = 5;

  record Month(long used, long toppedUp, long remaining, Instant resetsAt) {}

  private final Rules rules;
  private final ServletUsage usage;
  private final Subscriptions subscriptions;

  MeteredController(Rules rules, ServletUsage usage, Subscriptions subscriptions) {
    this.rules = rules;
    this.usage = usage;
    this.subscriptions = subscriptions;
  }

  @GetMapping("/api/forecast")
  String forecast() {
    return "The river will rise.";
  }

  @GetMapping("/usage")
  Month usage(HttpServletRequest request) {
    LimitState month = usage.of(RULE, request).orElseThrow().limits().get(0);
    return new Month(month.used(), month.granted(), month.remaining(), month.resetsAt());
  }

  /** The customer keeps what they have used, and has the rest of the larger amount. */
  @PostMapping("/upgrade")
  Month upgrade(HttpServletRequest request) throws IOException {
    subscriptions.upgrade(request.getRemoteUser());
    return usage(request);
  }

  @PostMapping("/top-up")
  Month topUp(HttpServletRequest request) throws IOException {
    Account account = usage.account(RULE, request).orElseThrow();
    if (!rules.grant(RULE, account, TOP_UP).join()) {
      throw new ResponseStatusException(HttpStatus.SERVICE_UNAVAILABLE);
    }
    rules.save(); // or a kill before the next save would lose it
    return usage(request);
  }
}
