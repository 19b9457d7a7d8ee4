package io.floodweir.spring.support;

import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** A real {@code redis-server} from PATH, on loopback. */
public record RedisServer(Process process, int port) implements AutoCloseable {
  public static RedisServer start(String... options) {
    return startOn(freePort(), options);
  }

  public static int freePort() {
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return free.getLocalPort();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public static RedisServer startOn(int port, String... options) {
    try {
      List<String> command = new ArrayList<>(List.of("redis-server", "--bind", "127.0.0.1"));
      command.addAll(List.of("--port", Integer.toString(port), "--save", ""));
      command.addAll(List.of(options));
      Process process =
          new ProcessBuilder(command).redirectOutput(ProcessBuilder.Redirect.DISCARD).start();
      await()
          .atMost(Duration.ofMinutes(1))
          .ignoreExceptions()
          .untilAsserted(() -> new Socket("127.0.0.1", port).close());
      return new RedisServer(process, port);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public String url() {
    return "redis://127.0.0.1:" + port;
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
