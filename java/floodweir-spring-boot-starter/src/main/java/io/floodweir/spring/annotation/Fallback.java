package io.floodweir.spring.annotation;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Comparator;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.ResolvableType;
import org.springframework.util.ReflectionUtils;

/** The method that answers a limited method's refused calls. */
record Fallback(Method method, boolean takesArguments, boolean takesException) {

  /** Finds the overload that is told most, or throws with what it should look like. */
  static Fallback find(String name, Method limited, Class<?> type) {
    Fallback found =
        Arrays.stream(ReflectionUtils.getUniqueDeclaredMethods(type))
            .filter(m -> m.getName().equals(name) && !m.isBridge() && !m.equals(limited))
            .map(m -> ifItFits(m, limited))
            .filter(fallback -> fallback != null)
            .max(
                Comparator.comparing(Fallback::takesArguments)
                    .thenComparing(Fallback::takesException)
                    .thenComparing(Fallback::namesTheException))
            .orElseThrow(
                () ->
                    new IllegalArgumentException(
                        "there is no fallback '"
                            + name
                            + "' that takes the same arguments or none, optionally followed by a"
                            + " RateLimitedException."));
    ResolvableType wanted = ResolvableType.forMethodReturnType(limited, type);
    ResolvableType given = ResolvableType.forMethodReturnType(found.method, type);
    if (!wanted.isAssignableFromResolvedPart(given)) {
      throw new IllegalArgumentException(
          "the fallback '%s' returns %s, and must return %s.".formatted(name, given, wanted));
    }
    return found;
  }

  private static Fallback ifItFits(Method candidate, Method limited) {
    Class<?>[] given = candidate.getParameterTypes();
    if (Arrays.equals(given, limited.getParameterTypes())) {
      return new Fallback(candidate, true, false);
    }
    boolean exception =
        given.length > 0
            && Throwable.class.isAssignableFrom(given[given.length - 1])
            && given[given.length - 1].isAssignableFrom(RateLimitedException.class);
    Class<?>[] before = Arrays.copyOf(given, given.length - (exception ? 1 : 0));
    boolean arguments = Arrays.equals(before, limited.getParameterTypes());
    return arguments || before.length == 0 ? new Fallback(candidate, arguments, exception) : null;
  }

  private boolean namesTheException() {
    return Arrays.asList(method.getParameterTypes()).contains(RateLimitedException.class);
  }

  Object invoke(Object target, Object[] arguments, RateLimitedException refusal) throws Throwable {
    int count = method.getParameterCount();
    Object[] passed = takesArguments ? Arrays.copyOf(arguments, count) : new Object[count];
    if (takesException) {
      passed[count - 1] = refusal;
    }
    return AopUtils.invokeJoinpointUsingReflection(target, method, passed);
  }
}
