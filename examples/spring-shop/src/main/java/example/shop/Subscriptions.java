package example.shop;

import io.floodweir.Identity;
import io.floodweir.spring.servlet.ServletIdentityResolver;
import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;

/** Stands in for the billing database, and tells Floodweir what it has on each caller. */
@Component
class Subscriptions implements ServletIdentityResolver {
  private static final Map<String, String> BILLING_DATES =
      Map.of("bob", "2026-01-31", "cleo", "2026-06-20T09:00[Asia/Seoul]");

  private final Path file;
  private final Set<String> upgraded = ConcurrentHashMap.newKeySet();

  Subscriptions(@Value("${shop.data}") String folder) throws IOException {
    file = Path.of(folder, "shop.upgrades");
    if (Files.exists(file)) {
      upgraded.addAll(Files.readAllLines(file));
    }
  }

  synchronized void upgrade(String customer) throws IOException {
    upgraded.add(customer);
    Files.write(file, upgraded);
  }

  @Override
  public void resolve(HttpServletRequest request, Identity identity) {
    String customer = request.getRemoteUser();
    if (customer != null) {
      identity.attr("billing-date", BILLING_DATES.get(customer));
      if (upgraded.contains(customer)) {
        identity.plan("pro");
      }
    }
  }
}
