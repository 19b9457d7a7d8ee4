package example.shop;

import java.security.Principal;
import java.util.List;
import java.util.UUID;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class ShopController {
  private static final List<String> PRODUCTS = List.of("sandbag", "sluice gate", "rain gauge");

  record Receipt(UUID id, String customer) {}

  @GetMapping("/api/search")
  List<String> search(@RequestParam(defaultValue = "") String q) {
    return PRODUCTS.stream().filter(product -> product.contains(q)).toList();
  }

  @PostMapping("/api/payment/confirm")
  Receipt confirm(Principal customer) {
    return new Receipt(UUID.randomUUID(), customer.getName());
  }
}
