package io.floodweir.spring.slices;

import io.floodweir.Rules;
import io.floodweir.spring.annotation.RateLimited;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** The application that the slices are cut from. */
@SpringBootApplication
class Shop {
  static final String RULE = "floodweir.rules.r.limit=2/h";
  static final String MATCH = "floodweir.rules.r.match=/plain";
  static final String LIMITER = "floodweir.limiters.once.limit=1/h";

  /** No rules could start on this one, and slices leave it alone. */
  static final String STATE_FILE = "floodweir.state-file=no/such/folder/state";

  @RestController
  static class Pages {
    private final Rules rules;

    Pages(Rules rules) {
      this.rules = rules;
    }

    @GetMapping("/plain")
    public String plain() {
      return "limiters: " + rules.hasLimiter("once");
    }

    @GetMapping("/annotated")
    @RateLimited("once")
    public String annotated() {
      return "ok";
    }
  }
}
