package io.floodweir.spring;

import io.floodweir.Rules;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.support.DefaultLifecycleProcessor;
import org.springframework.core.SpringProperties;

/**
 * Holds neither Redis nor the state file while the context is stopped, as a CRaC checkpoint needs.
 */
final class RulesLifecycle implements SmartLifecycle, SmartInitializingSingleton {
  private final Rules rules;
  private volatile boolean running;

  RulesLifecycle(Rules rules) {
    this.rules = rules;
  }

  // This checkpoint comes before the first start, so nothing is stopped for it.
  @Override
  public void afterSingletonsInstantiated() {
    if (DefaultLifecycleProcessor.ON_REFRESH_VALUE.equalsIgnoreCase(
        SpringProperties.getProperty(DefaultLifecycleProcessor.CHECKPOINT_PROPERTY_NAME))) {
      rules.disconnect();
    }
  }

  @Override
  public void start() {
    rules.reconnect();
    running = true;
  }

  @Override
  public void stop() {
    running = false;
    rules.disconnect();
  }

  @Override
  public boolean isRunning() {
    return running;
  }

  /**
   * First to start and last to stop, so that requests and listeners drain under shared limits, and
   * before the last save.
   */
  @Override
  public int getPhase() {
    return Integer.MIN_VALUE;
  }
}
