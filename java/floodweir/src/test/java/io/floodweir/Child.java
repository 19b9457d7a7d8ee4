package io.floodweir;

import java.lang.ref.WeakReference;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Programs that tests run in a JVM of their own. */
final class Child {
  private Child() {}

  public static void main(String[] arguments) throws Exception {
    try {
      switch (arguments[0]) {
        case "decide" -> decide();
        case "stay" -> stay();
        case "virtual" -> virtualThreads();
        case "memory" -> memory();
        case "deployed-memory" -> {
          Method memory = deploy().loadClass(Child.class.getName()).getDeclaredMethod("memory");
          memory.setAccessible(true);
          memory.invoke(null);
        }
        case "redeploy" -> redeploy();
        case "redis" -> leaveRedisOpen(arguments[1]);
        default -> throw new IllegalArgumentException(arguments[0]);
      }
    } catch (UnsatisfiedLinkError e) {
      System.out.println(e.getMessage());
    }
  }

  private static void decide() {
    try (Limiter limiter = Limiter.of("1/d")) {
      System.out.println(limiter.tryAcquire("k") + " " + limiter.tryAcquire("k"));
    }
  }

  private static void stay() throws Exception {
    decide();
    System.in.read();
  }

  /** On one carrier thread, so a single waiter that pinned it would stop all the others. */
  private static void virtualThreads() throws Exception {
    ExecutorService threads =
        (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    ManualClock clock = new ManualClock(Instant.EPOCH);
    Limiter slow = Limiter.builder(Limit.parse("1/h")).clock(clock).build();
    Limiter counted = Limiter.builder(Limit.parse("5000/h")).clock(clock).build();
    for (int i = 0; i < 100; i++) {
      threads.submit(() -> slow.acquire("k", 1, Duration.ofDays(30)));
    }
    Limiter permits = Limiter.of("concurrent 1");
    for (int i = 0; i < 100; i++) {
      threads.submit(() -> permits.awaitPermit("k", 1, Duration.ofDays(30)));
    }
    String block = "floodweir: {limiters: {one: {limit: concurrent 1, max-wait: 1h}}}";
    Rules rules = Rules.builder(RulesConfig.ofYaml(block)).clock(clock).build();
    Ticket holder = rules.acquire("one", new Call("k"));
    for (int i = 0; i < 100; i++) {
      threads.submit(() -> rules.acquire("one", new Call("k")).await());
    }
    AtomicLong allowed = new AtomicLong();
    CountDownLatch done = new CountDownLatch(20_000);
    for (int i = 0; i < 20_000; i++) {
      threads.execute(
          () -> {
            allowed.addAndGet(counted.tryAcquire("k") ? 1 : 0);
            done.countDown();
          });
    }
    done.await();
    threads.shutdownNow();
    System.out.println(allowed + " " + threads.awaitTermination(1, TimeUnit.MINUTES));
    holder.close();
  }

  /** Prints whether close, and then the cleaner, gave the memory back to the system. */
  private static void memory() throws Exception {
    Limiter limiter = filled();
    long held = limiter.stats().bytes();
    long full = resident();
    limiter.close();
    System.out.print(resident() < full - held / 2);

    limiter = filled();
    full = resident();
    java.lang.ref.Reference.reachabilityFence(limiter);
    limiter = null;
    for (int i = 0; i < 600 && resident() > full - held / 2; i++) {
      System.gc();
      Thread.sleep(100);
    }
    System.out.println(" " + (resident() < full - held / 2));
  }

  /** Prints whether an undeployed application's loader, threads and native memory have all gone. */
  private static void redeploy() throws Exception {
    int threads = Thread.getAllStackTraces().size();
    URLClassLoader loader = deploy();
    Thread.currentThread().setContextClassLoader(loader);
    long held =
        (Long) loader.loadClass(Application.class.getName()).getMethod("bytes").invoke(null);
    Thread.currentThread().setContextClassLoader(null);
    long full = resident();
    WeakReference<ClassLoader> undeployed = new WeakReference<>(loader);
    loader.close();
    loader = null;
    String gone = "";
    for (int i = 0; i < 200 && !gone.equals("true true true"); i++) {
      System.gc();
      Thread.sleep(100);
      gone =
          "%s %s %s"
              .formatted(
                  undeployed.get() == null,
                  Thread.getAllStackTraces().size() <= threads,
                  resident() < full - held / 2);
    }
    System.out.println(gone);
  }

  private static URLClassLoader deploy() {
    return new URLClassLoader(
        new URL[] {location(Limiter.class), location(Child.class)},
        ClassLoader.getPlatformClassLoader());
  }

  private static URL location(Class<?> type) {
    return type.getProtectionDomain().getCodeSource().getLocation();
  }

  /** Keeps a limiter as applications do, and never closes it. */
  public static final class Application {
    private static final Limiter LIMITER = filled();

    public static long bytes() {
      return LIMITER.stats().bytes();
    }
  }

  private static Limiter filled() {
    Limiter limiter = Limiter.of("1/d");
    java.nio.ByteBuffer key = java.nio.ByteBuffer.allocate(4);
    for (int i = 0; i < 200_000; i++) {
      limiter.tryAcquire(key.putInt(0, i).array());
    }
    return limiter;
  }

  private static long resident() throws Exception {
    String status = Files.readString(Path.of("/proc/self/status"));
    return 1024 * Long.parseLong(status.replaceAll("(?s).*RssAnon:\\s*(\\d+).*", "$1"));
  }

  private static void leaveRedisOpen(String url) {
    Fleet fleet = Fleet.builder(url).set("timeout", "30s").set("startup-wait", "30s").connect();
    SharedLimiter limiter = fleet.limiter("open", "100/d");
    long allowed = 0;
    for (int i = 0; i < 200; i++) {
      allowed += limiter.tryAcquire("k") ? 1 : 0;
    }
    System.out.println(allowed);
  }
}
