package io.floodweir.spring.identity;

import io.floodweir.Identity;
import io.floodweir.Rules;
import java.util.List;
import java.util.Map;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;
import org.springframework.security.authentication.AuthenticationTrustResolver;
import org.springframework.security.authentication.AuthenticationTrustResolverImpl;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.GrantedAuthority;
import org.springframework.security.oauth2.core.ClaimAccessor;
import org.springframework.security.oauth2.core.OAuth2AuthenticatedPrincipal;
import org.springframework.util.ClassUtils;

/** Reads the user, roles, plan and tenant from what Spring Security has authenticated. */
public final class Principals {
  private static final AuthenticationTrustResolver TRUST = new AuthenticationTrustResolverImpl();
  private static final boolean HAS_OAUTH2 =
      ClassUtils.isPresent(
          "org.springframework.security.oauth2.core.ClaimAccessor",
          Principals.class.getClassLoader());

  private static final String ROLE_PREFIX = "ROLE_";

  private final Rules rules;
  private final String planClaim;
  private final String tenantClaim;

  /** Takes the names of the claims from {@code floodweir.spring.claims}. */
  public Principals(Environment environment, Rules rules) {
    this.rules = rules;
    Binder binder = Binder.get(environment);
    planClaim = binder.bind("floodweir.spring.claims.plan", String.class).orElse("");
    tenantClaim = binder.bind("floodweir.spring.claims.tenant", String.class).orElse("");
  }

  static boolean hasOAuth2() {
    return HAS_OAUTH2;
  }

  /** Whether the authentication is neither null nor anonymous. */
  public static boolean isSignedIn(Authentication authentication) {
    return TRUST.isAuthenticated(authentication);
  }

  /** Fills in the identity, unless the authentication is null or anonymous. */
  public void describe(Authentication authentication, Identity identity) {
    if (!isSignedIn(authentication)) {
      return;
    }
    identity.user(authentication.getName());
    if (rules.needs().roles()) {
      for (GrantedAuthority authority : authentication.getAuthorities()) {
        String name = authority.getAuthority();
        identity.role(name);
        if (name != null && name.startsWith(ROLE_PREFIX)) {
          identity.role(name.substring(ROLE_PREFIX.length()));
        }
      }
    }
    if (HAS_OAUTH2 && !(planClaim.isEmpty() && tenantClaim.isEmpty())) {
      Map<String, Object> claims = OAuth2.claims(authentication);
      identity.plan(claim(claims, planClaim)).tenant(claim(claims, tenantClaim));
    }
  }

  /** The whole name is tried first, because namespaced claims are URLs, which have dots too. */
  private static String claim(Map<?, ?> claims, String name) {
    Object value = claims.get(name);
    for (int dot = name.indexOf('.'); value == null && dot > 0; dot = name.indexOf('.', dot + 1)) {
      if (claims.get(name.substring(0, dot)) instanceof Map<?, ?> nested) {
        value = claim(nested, name.substring(dot + 1));
      }
    }
    if (value instanceof List<?> values) {
      value = values.isEmpty() ? null : values.get(0);
    }
    return value == null ? null : value.toString();
  }

  /** Apart, so that it is loaded only where Security's OAuth 2 classes are. */
  private static final class OAuth2 {
    static Map<String, Object> claims(Authentication authentication) {
      if (authentication.getPrincipal() instanceof ClaimAccessor token) {
        return token.getClaims();
      }
      if (authentication.getPrincipal() instanceof OAuth2AuthenticatedPrincipal principal) {
        return principal.getAttributes();
      }
      return authentication.getCredentials() instanceof ClaimAccessor token
          ? token.getClaims()
          : Map.of();
    }
  }
}
