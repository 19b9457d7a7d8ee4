package io.floodweir.spring.support;

import io.floodweir.spring.RulesReloader;
import java.util.EnumMap;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** One application a stack for a whole test class, since starting one is what takes the time. */
public final class SharedApps implements AfterAllCallback {
  private final UnaryOperator<TestApp.Builder> setUp;
  private final Map<Stack, TestApp> apps = new EnumMap<>(Stack.class);

  public SharedApps(UnaryOperator<TestApp.Builder> setUp) {
    this.setUp = setUp;
  }

  /** The application, with no state left and {@code block} as its {@code floodweir:} block. */
  public TestApp on(Stack stack, String block) {
    TestApp app = apps.computeIfAbsent(stack, s -> setUp.apply(TestApp.on(s)).start());
    app.awaitIdle();
    app.bean(RulesReloader.class).reload("");
    app.bean(RulesReloader.class).reload("floodweir:\n" + block.indent(2));
    return app;
  }

  @Override
  public void afterAll(ExtensionContext context) {
    apps.values().forEach(TestApp::close);
    apps.clear();
  }
}
