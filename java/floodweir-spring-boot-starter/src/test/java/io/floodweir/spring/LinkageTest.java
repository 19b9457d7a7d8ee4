package io.floodweir.spring;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.asm.ClassReader;
import org.springframework.asm.ClassVisitor;
import org.springframework.asm.Handle;
import org.springframework.asm.MethodVisitor;
import org.springframework.asm.SpringAsmInfo;
import org.springframework.asm.Type;
import org.springframework.core.io.Resource;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** One binary serves two Boot versions, so even a call that no test reaches must exist in both. */
class LinkageTest {
  private record Call(String owner, String name, String descriptor) {
    boolean links() {
      Class<?> type = ClassUtils.resolveClassName(Type.getObjectType(owner).getClassName(), null);
      if (name.equals("<init>")) {
        return Stream.of(type.getDeclaredConstructors())
            .anyMatch(constructor -> Type.getConstructorDescriptor(constructor).equals(descriptor));
      }
      return Stream.of(type.getMethods(), ReflectionUtils.getAllDeclaredMethods(type))
          .flatMap(Stream::of)
          .anyMatch(this::is);
    }

    private boolean is(Method method) {
      return method.getName().equals(name) && Type.getMethodDescriptor(method).equals(descriptor);
    }
  }

  @Test
  void everyCallIntoAFrameworkExistsInThisVersion() throws IOException {
    List<Call> calls = new ArrayList<>();
    for (Resource file :
        new PathMatchingResourcePatternResolver()
            .getResources("classpath*:io/floodweir/spring/**/*.class")) {
      new ClassReader(file.getContentAsByteArray()).accept(collector(calls), 0);
    }
    assertThat(calls)
        .filteredOn(call -> call.owner().matches("(org|reactor|jakarta|io/micrometer)/.*"))
        // Boot 4's health classes are behind a condition, and 3.5 has none of them.
        .filteredOn(call -> !call.owner().startsWith("org/springframework/boot/health/"))
        .hasSizeGreaterThan(100)
        .allMatch(Call::links);
  }

  private static ClassVisitor collector(List<Call> calls) {
    MethodVisitor code =
        new MethodVisitor(SpringAsmInfo.ASM_VERSION) {
          @Override
          public void visitMethodInsn(int op, String owner, String name, String type, boolean i) {
            calls.add(new Call(owner, name, type));
          }

          @Override
          public void visitInvokeDynamicInsn(String n, String t, Handle h, Object... arguments) {
            for (Object argument : arguments) {
              if (argument instanceof Handle reference) {
                calls.add(new Call(reference.getOwner(), reference.getName(), reference.getDesc()));
              }
            }
          }
        };
    return new ClassVisitor(SpringAsmInfo.ASM_VERSION) {
      @Override
      public MethodVisitor visitMethod(int access, String n, String t, String s, String[] thrown) {
        return code;
      }
    };
  }
}
