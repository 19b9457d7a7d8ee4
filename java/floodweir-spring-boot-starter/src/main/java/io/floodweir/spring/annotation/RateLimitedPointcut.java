package io.floodweir.spring.annotation;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.stream.Stream;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcut;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.annotation.MergedAnnotations.SearchStrategy;
import org.springframework.util.ReflectionUtils;

/** Decides which methods {@link RateLimited} covers. */
final class RateLimitedPointcut extends StaticMethodMatcherPointcut {
  private static final String WEB = "org.springframework.web.bind.annotation.";

  RateLimitedPointcut() {
    setClassFilter(type -> AnnotationUtils.isCandidateClass(type, RateLimited.class));
  }

  @Override
  public boolean matches(Method method, Class<?> type) {
    return annotationOf(AopUtils.getMostSpecificMethod(method, type), type) != null;
  }

  /** The method's own annotation, else its class's if that covers it, else null. */
  static RateLimited annotationOf(Method method, Class<?> type) {
    RateLimited own = AnnotatedElementUtils.findMergedAnnotation(method, RateLimited.class);
    if (own != null) {
      return own;
    }
    RateLimited ofClass = AnnotatedElementUtils.findMergedAnnotation(type, RateLimited.class);
    boolean covered =
        ofClass != null
            && Modifier.isPublic(method.getModifiers())
            && !Modifier.isStatic(method.getModifiers())
            && !ReflectionUtils.isObjectMethod(method)
            && !method.getName().equals(ofClass.fallback())
            && !assistsAHandler(method);
    return covered ? ofClass : null;
  }

  // Spring calls these around a controller's handler, so a request would be charged twice.
  private static boolean assistsAHandler(Method method) {
    MergedAnnotations annotations = MergedAnnotations.from(method, SearchStrategy.TYPE_HIERARCHY);
    return !annotations.isPresent(WEB + "RequestMapping")
        && Stream.of("ExceptionHandler", "InitBinder", "ModelAttribute")
            .anyMatch(name -> annotations.isPresent(WEB + name));
  }
}
