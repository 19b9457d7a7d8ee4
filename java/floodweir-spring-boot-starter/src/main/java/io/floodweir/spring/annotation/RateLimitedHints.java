package io.floodweir.spring.annotation;

import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import org.springframework.aot.hint.ExecutableMode;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.ReflectionHints;
import org.springframework.aot.hint.annotation.ReflectiveProcessor;
import org.springframework.util.ReflectionUtils;

/** Keeps, in a native image, a limited method's fallback and the methods of its arguments. */
final class RateLimitedHints implements ReflectiveProcessor {
  @Override
  public void registerReflectionHints(ReflectionHints hints, AnnotatedElement element) {
    Class<?> type = element instanceof Method own ? own.getDeclaringClass() : (Class<?>) element;
    Method[] methods =
        ReflectionUtils.getUniqueDeclaredMethods(type, ReflectionUtils.USER_DECLARED_METHODS);
    for (Method method : methods) {
      RateLimited limited = RateLimitedPointcut.annotationOf(method, type);
      if (limited == null) {
        continue;
      }
      hints.registerMethod(method, ExecutableMode.INVOKE);
      for (Method other : methods) {
        if (other.getName().equals(limited.fallback())) {
          hints.registerMethod(other, ExecutableMode.INVOKE);
        }
      }
      if (!(limited.key() + limited.cost() + limited.plan()).isBlank()) {
        for (Class<?> argument : method.getParameterTypes()) {
          hints.registerType(argument, MemberCategory.INVOKE_PUBLIC_METHODS);
        }
      }
    }
  }
}
