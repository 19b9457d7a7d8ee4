package io.floodweir.spring.config;

import static io.floodweir.spring.config.PropertyPath.relaxed;

import java.util.Map;
import org.springframework.boot.cloud.CloudPlatform;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;
import org.springframework.core.env.MapPropertySource;

/** What Boot's own settings say about the proxies in front of the service. */
public final class ForwardHeaders {
  private static final String TOMCAT_HEADER = "server.tomcat.remoteip.remote-ip-header";

  private ForwardHeaders() {}

  /** Whether Boot takes the client's address from a header. */
  public static boolean areHandled(Environment environment) {
    if (!get(environment, TOMCAT_HEADER).isEmpty()
        || !get(environment, "server.tomcat.remoteip.protocol-header").isEmpty()) {
      return true;
    }
    // Boot 4.2 renamed the property, and refuses both at once.
    String strategy =
        get(environment, "server.forward-headers-strategy")
            + get(environment, "server.request.header.forwarded.strategy");
    if (!strategy.isEmpty()) {
      return !strategy.equalsIgnoreCase("none");
    }
    CloudPlatform platform = CloudPlatform.getActive(environment);
    return platform != null && platform.isUsingForwardHeaders();
  }

  /** Names the header that Boot was told to read: a proxy passes any other on unchecked. */
  static MapPropertySource defaults(Environment environment) {
    String naming = relaxed(get(environment, "server.request.header.forwarded.naming"));
    String header = naming.equals("rfc7239") ? "Forwarded" : get(environment, TOMCAT_HEADER);
    return new MapPropertySource(
        "the server's forward headers",
        header.isEmpty() || !areHandled(environment)
            ? Map.of()
            : Map.of("floodweir.client-ip-header", header));
  }

  private static String get(Environment environment, String name) {
    return Binder.get(environment).bind(name, String.class).orElse("").strip();
  }
}
