package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.lang.module.ModuleFinder;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class NativeLibraryTest {
  private static final String CHILD = Child.class.getName();
  private static final String FILE_NAME = System.mapLibraryName("floodweir_jni");
  private static final Path LIBRARY =
      Support.classes(Limiter.class)
          .resolve("io/floodweir/native/" + NativeLoader.platform() + "/" + FILE_NAME);

  @TempDir Path folder;

  private static String decide(String... flags) throws Exception {
    List<String> arguments = new ArrayList<>(List.of(flags));
    arguments.addAll(List.of(CHILD, "decide"));
    return Support.output(Support.java(Support.THIS_JDK, arguments.toArray(String[]::new)));
  }

  @Test
  void aMissingTempFolderIsOneErrorThatNamesItAndTheOverride() throws Exception {
    String missing = "-Djava.io.tmpdir=" + folder.resolve("missing");
    assertThat(decide(missing))
        .contains(folder.resolve("missing").toString(), "-Dfloodweir.tmpdir=");
    assertThat(decide(missing, "-Dfloodweir.tmpdir=" + folder)).endsWith("true false");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aNoexecTempFolderIsOneErrorThatNamesItAndTheOverride() throws Exception {
    // The mount is in a namespace of the child's own, and ends with it.
    String mount = "mount -t tmpfs -o noexec none \"$0\" && exec \"$@\"";
    List<String> inNoexec = List.of("env", "unshare", "-rm", "sh", "-c", mount, folder.toString());
    ProcessBuilder probe = new ProcessBuilder("echo", "mounted").redirectErrorStream(true);
    probe.command().addAll(0, inNoexec);
    assumeTrue(Support.output(probe).equals("mounted"), "this user may not mount a folder");

    var java = Support.java(Support.THIS_JDK, "-Djava.io.tmpdir=" + folder, CHILD, "decide");
    java.command().addAll(0, inNoexec);
    assertThat(Support.output(java))
        .hasLineCount(1)
        .contains(folder.toString(), "noexec", "-Dfloodweir.tmpdir=");
  }

  @Test
  void anUnsupportedPlatformIsToldHowToBuildALibrary() throws Exception {
    assertThat(decide("-Dos.arch=vax"))
        .contains("-vax", "cargo build --release -p floodweir-jni", "-Dfloodweir.library=");
    assertThat(decide("-Dos.arch=vax", "-Dfloodweir.library=" + LIBRARY)).isEqualTo("true false");
    assertThat(decide("-Dfloodweir.library=" + folder.resolve("absent")))
        .contains("absent", "-Dfloodweir.library");
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "it cannot delete a library in use")
  void killedJvmsLeaveNoFiles() throws Exception {
    for (int i = 0; i < 5; i++) {
      Process jvm =
          Support.java(Support.THIS_JDK, "-Djava.io.tmpdir=" + folder, CHILD, "stay").start();
      try {
        assertThat(jvm.inputReader().readLine()).isEqualTo("true false");
      } finally {
        jvm.destroyForcibly().waitFor();
      }
    }
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void aCopyLeftByAKillWhileUnpackingIsDeletedByTheNextStart() throws Exception {
    Path stale = Files.createFile(folder.resolve("floodweir-jni-1-" + FILE_NAME));
    Path unrelated = Files.createFile(folder.resolve("floodweir-jni-notes.txt"));
    Files.setLastModifiedTime(stale, FileTime.fromMillis(0));
    Files.setLastModifiedTime(unrelated, FileTime.fromMillis(0));
    assertThat(decide("-Dfloodweir.tmpdir=" + folder)).isEqualTo("true false");
    assertThat(stale).doesNotExist();
    assertThat(unrelated).exists();
  }

  @Test
  void twoClassLoadersWorkSideBySideAndOneCanBeUnloaded() throws Exception {
    try (URLClassLoader kept = isolated()) {
      Object limiter = limiterIn(kept);
      assertThat(tryAcquire(limiter)).isTrue();
      WeakReference<ClassLoader> dropped = useAndClose();
      Support.eventually(
          "the class loader's collection",
          () -> {
            System.gc();
            return dropped.get() == null;
          });
      assertThat(tryAcquire(limiter)).isFalse();
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void anUnclosedLimiterGoesWithItsClassLoader() throws Exception {
    String[] fixedHeap = {"-Xms32m", "-Xmx32m", "-XX:+AlwaysPreTouch", CHILD, "redeploy"};
    assertThat(Support.output(Support.java(Support.THIS_JDK, fixedHeap)))
        .isEqualTo("true true true");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void closingAndTheCleanerFreeMemoryUnderAnApplicationsClassLoader() throws Exception {
    String[] fixedHeap = {"-Xms32m", "-Xmx32m", "-XX:+AlwaysPreTouch", CHILD, "deployed-memory"};
    assertThat(Support.output(Support.java(Support.THIS_JDK, fixedHeap))).isEqualTo("true true");
  }

  @Test
  void theModuleIsNamedAndNeedsOnlyTheJdk() {
    var module = ModuleFinder.of(Support.classes(Limiter.class)).find("io.floodweir").orElseThrow();
    assertThat(module.descriptor().requires())
        .extracting(r -> r.name())
        .containsExactly("java.base");
  }

  @Test
  void itLoadsFromTheModulePath() throws Exception {
    String path = Support.classes(Limiter.class).toString();
    String tests = "io.floodweir=" + Support.classes(Child.class);
    var java =
        Support.java(
            Support.THIS_JDK,
            "--enable-native-access=io.floodweir",
            "--module-path=" + path,
            "--patch-module=" + tests,
            "--module=io.floodweir/" + CHILD,
            "decide");
    assertThat(Support.output(java)).isEqualTo("true false");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void theLibraryExportsTheNativeMethodsAndNothingElse() throws Exception {
    var nm = new ProcessBuilder("nm", "-D", "--defined-only", "-j", LIBRARY.toString());
    List<String> declared =
        List.of(Native.class.getDeclaredMethods()).stream()
            .map(method -> "Java_io_floodweir_Native_" + method.getName())
            .toList();
    assertThat(Support.output(nm).lines().filter(name -> !name.matches("_init|_fini|JNI_OnUnload")))
        .containsExactlyInAnyOrderElementsOf(declared);
  }

  private static WeakReference<ClassLoader> useAndClose() throws Exception {
    try (URLClassLoader loader = isolated();
        AutoCloseable limiter = (AutoCloseable) limiterIn(loader)) {
      assertThat(tryAcquire(limiter)).isTrue();
      return new WeakReference<>(loader);
    }
  }

  private static URLClassLoader isolated() throws Exception {
    URL[] classes = {Support.classes(Limiter.class).toUri().toURL()};
    return new URLClassLoader(classes, ClassLoader.getPlatformClassLoader());
  }

  private static Object limiterIn(ClassLoader loader) throws Exception {
    return loader
        .loadClass(Limiter.class.getName())
        .getMethod("of", String.class)
        .invoke(null, "1/d");
  }

  private static boolean tryAcquire(Object limiter) throws Exception {
    return (Boolean) limiter.getClass().getMethod("tryAcquire", String.class).invoke(limiter, "k");
  }
}
