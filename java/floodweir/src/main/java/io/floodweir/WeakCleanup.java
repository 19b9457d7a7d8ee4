package io.floodweir;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A cleaning action that does not keep this library's class loader alive.
 *
 * <p>A cleaner's thread holds each action, an action holds its class loader, and that holds any
 * limiter in a static field, which so is never cleaned. Here the thread holds JDK classes alone,
 * and they reach the action weakly. If the loader goes first, {@code unload.rs} does the freeing.
 */
final class WeakCleanup implements Runnable {
  private static final Set<WeakCleanup> PENDING = ConcurrentHashMap.newKeySet();

  private final Runnable action;

  private WeakCleanup(Runnable action) {
    this.action = action;
  }

  /** What to register in place of {@code action}. */
  static Runnable of(Runnable action) {
    ClassLoader system = ClassLoader.getSystemClassLoader();
    if (WeakCleanup.class.getClassLoader() == system) {
      // It is never unloaded, and a native image could make no proxy.
      return action;
    }
    WeakCleanup cleanup = new WeakCleanup(action);
    Thread thread = Thread.currentThread();
    ClassLoader context = thread.getContextClassLoader();
    // Before Java 22, the proxy's class belongs to the context's loader.
    thread.setContextClassLoader(system);
    try {
      Runnable proxy = MethodHandleProxies.asInterfaceInstance(Runnable.class, runWeakly(cleanup));
      PENDING.add(cleanup);
      return proxy;
    } finally {
      thread.setContextClassLoader(context);
    }
  }

  /** It throws once the reference is cleared, which a cleaner ignores. */
  private static MethodHandle runWeakly(Runnable action) {
    MethodHandles.Lookup jdk = MethodHandles.publicLookup();
    try {
      return MethodHandles.filterReturnValue(
          jdk.findVirtual(Reference.class, "get", MethodType.methodType(Object.class))
              .bindTo(new WeakReference<>(action))
              .asType(MethodType.methodType(Runnable.class)),
          jdk.findVirtual(Runnable.class, "run", MethodType.methodType(void.class)));
    } catch (ReflectiveOperationException e) {
      throw new AssertionError(e);
    }
  }

  @Override
  public void run() {
    PENDING.remove(this);
    action.run();
  }
}
