package io.floodweir.spring.ops;

import io.floodweir.Explanation;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import org.springframework.boot.actuate.endpoint.InvalidEndpointRequestException;

/** Reads the parameters of the endpoint's {@code explain}, and writes its answer. */
final class Explanations {
  private Explanations() {}

  /** The values of a parameter that was given once, several times or not at all. */
  static List<String> each(Object parameter) {
    if (parameter instanceof Collection<?> values) {
      return values.stream().map(Object::toString).toList();
    }
    return parameter == null ? List.of() : List.of(parameter.toString());
  }

  static void eachPair(
      String name, Object parameter, char separator, BiConsumer<String, String> visit) {
    for (String pair : each(parameter)) {
      int at = pair.indexOf(separator);
      if (at < 1) {
        throw invalid("Write " + name + " as NAME" + separator + "VALUE");
      }
      visit.accept(pair.substring(0, at).strip(), pair.substring(at + 1).strip());
    }
  }

  // Without Optional, which not every JSON mapper writes.
  static Map<String, Object> view(Explanation explanation) {
    if (explanation.client().equals("none")) {
      throw invalid("Write peer as an IP address, or unix");
    }
    Map<String, Object> view = new LinkedHashMap<>();
    view.put("client", explanation.client());
    view.put("readings", explanation.readings());
    explanation.skipped().ifPresent(why -> view.put("skipped", why));
    view.put("rules", explanation.rules().stream().map(Explanations::view).toList());
    view.put("leftOut", explanation.leftOut());
    return view;
  }

  private static Map<String, Object> view(Explanation.Rule rule) {
    Map<String, Object> view = new LinkedHashMap<>();
    view.put("rule", rule.rule());
    view.put("endpoint", rule.endpoint());
    view.put("mode", rule.mode());
    view.put("keys", rule.keys());
    rule.plan().ifPresent(plan -> view.put("plan", plan));
    view.put("limits", rule.limits());
    view.put("cost", rule.cost());
    return view;
  }

  private static InvalidEndpointRequestException invalid(String message) {
    return new InvalidEndpointRequestException(message, message);
  }
}
