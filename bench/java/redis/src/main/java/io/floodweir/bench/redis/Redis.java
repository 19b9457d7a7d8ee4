package io.floodweir.bench.redis;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisConnectionException;
import io.lettuce.core.api.sync.RedisCommands;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.regex.Pattern;

/** A redis-server of the benchmark's own, on loopback. */
final class Redis implements AutoCloseable {
  final int port;
  private final RedisClient client;
  private final Process process;
  private final RedisCommands<String, String> commands;

  Redis() throws IOException, InterruptedException {
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      port = free.getLocalPort();
    }
    process =
        new ProcessBuilder("redis-server", "--bind", "127.0.0.1", "--port", "" + port, "--save", "")
            .redirectOutput(ProcessBuilder.Redirect.DISCARD)
            .start();
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
    client = RedisClient.create(url());
    commands = connectOnceUp();
  }

  private RedisCommands<String, String> connectOnceUp() throws InterruptedException {
    while (true) {
      try {
        return client.connect().sync();
      } catch (RedisConnectionException notYet) {
        if (!process.isAlive()) {
          throw notYet;
        }
        Thread.sleep(20);
      }
    }
  }

  String url() {
    return "redis://127.0.0.1:" + port;
  }

  double cpuSeconds() {
    return Pattern.compile("used_cpu_(?:sys|user):([\\d.]+)")
        .matcher(commands.info("cpu"))
        .results()
        .mapToDouble(found -> Double.parseDouble(found.group(1)))
        .sum();
  }

  void flush() {
    commands.flushall();
  }

  /** Freezes the server with STOP, or thaws it with CONT. */
  void signal(String name) throws IOException, InterruptedException {
    new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).start().waitFor();
  }

  @Override
  public void close() {
    client.shutdown();
    process.destroyForcibly();
  }
}
