package io.floodweir;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.concurrent.TimeUnit;

/**
 * Loads the native library out of the jar.
 *
 * <p>A library file can belong to one class loader only, so each load unpacks a copy of its own.
 * The copy is deleted as soon as it is mapped, and a killed JVM leaves nothing behind.
 */
final class NativeLoader {
  private static final String LIBRARY_PROPERTY = "floodweir.library";
  private static final String FOLDER_PROPERTY = "floodweir.tmpdir";
  private static final String FILE_NAME = System.mapLibraryName("floodweir_jni");
  private static final String COPY_PREFIX = "floodweir-jni-";

  private NativeLoader() {}

  static void load() {
    String library = System.getProperty(LIBRARY_PROPERTY);
    if (library != null) {
      loadGiven(Path.of(library).toAbsolutePath());
      return;
    }
    String platform = platform();
    InputStream packed =
        NativeLoader.class.getResourceAsStream("native/" + platform + "/" + FILE_NAME);
    if (packed == null) {
      throw new UnsatisfiedLinkError(
          ("This Floodweir jar has no native library for %s. Build one in a checkout of version %s"
                  + " with `cargo build --release -p floodweir-jni`, and start Java with"
                  + " -D%s=/path/to/target/release/%s.")
              .formatted(platform, Native.VERSION, LIBRARY_PROPERTY, FILE_NAME));
    }
    String temporary = System.getProperty("java.io.tmpdir");
    Path folder = Path.of(System.getProperty(FOLDER_PROPERTY, temporary)).toAbsolutePath();
    try (packed) {
      loadCopy(packed, folder);
    } catch (IOException | UnsatisfiedLinkError e) {
      throw failure(
          ("Floodweir cannot unpack and load its native library in %s (%s). Start Java with"
                  + " -D%s=FOLDER, a folder that exists, is writable and is not mounted noexec.")
              .formatted(folder, e, FOLDER_PROPERTY),
          e);
    }
  }

  private static void loadGiven(Path library) {
    try {
      System.load(library.toString());
    } catch (UnsatisfiedLinkError e) {
      throw failure(
          "Floodweir cannot load %s, which -D%s names: %s"
              .formatted(library, LIBRARY_PROPERTY, e.getMessage()),
          e);
    }
  }

  private static void loadCopy(InputStream packed, Path folder) throws IOException {
    deleteLeftovers(folder);
    Path copy = Files.createTempFile(folder, COPY_PREFIX, "-" + FILE_NAME);
    try {
      // Written in place, so that the file stays the one that only this user may change.
      try (OutputStream out = Files.newOutputStream(copy)) {
        packed.transferTo(out);
      }
      System.load(copy.toString());
    } finally {
      copy.toFile().delete();
    }
  }

  /** Windows cannot delete a library in use, and any JVM may be killed while it unpacks. */
  private static void deleteLeftovers(Path folder) {
    long cutoff = System.currentTimeMillis() - TimeUnit.MINUTES.toMillis(1);
    File[] copies =
        folder
            .toFile()
            .listFiles((in, name) -> name.startsWith(COPY_PREFIX) && name.endsWith(FILE_NAME));
    for (File copy : copies == null ? new File[0] : copies) {
      if (copy.lastModified() < cutoff) {
        copy.delete();
      }
    }
  }

  /** The library's folder in the jar, as {@code scripts/build-jni} names it. */
  static String platform() {
    String os = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0];
    String arch = System.getProperty("os.arch");
    return switch (os) {
          case "mac" -> "macos";
          case "linux" -> runsOnMusl() ? "linux-musl" : "linux";
          default -> os;
        }
        + switch (arch) {
          case "amd64" -> "-x86_64";
          case "arm64" -> "-aarch64";
          default -> "-" + arch;
        };
  }

  /** What counts is the C library of this JVM, not which ones are installed. */
  private static boolean runsOnMusl() {
    try {
      return Files.readString(Path.of("/proc/self/maps"), StandardCharsets.ISO_8859_1)
          .contains("/ld-musl-");
    } catch (IOException e) {
      return false;
    }
  }

  private static UnsatisfiedLinkError failure(String message, Throwable cause) {
    UnsatisfiedLinkError error = new UnsatisfiedLinkError(message);
    error.initCause(cause);
    return error;
  }
}
