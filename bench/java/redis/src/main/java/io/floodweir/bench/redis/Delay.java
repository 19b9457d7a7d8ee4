package io.floodweir.bench.redis;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/** A proxy on loopback that holds each reply for a time. Its threads end with the JVM. */
final class Delay {
  private record Chunk(long due, byte[] bytes) {}

  private interface Work {
    void run() throws IOException, InterruptedException;
  }

  private Delay() {}

  /** Returns the proxy's port. */
  static int before(int port, Duration delay) throws IOException {
    InetAddress loopback = InetAddress.getLoopbackAddress();
    ServerSocket listener = new ServerSocket(0, 50, loopback);
    start(
        () -> {
          while (true) {
            Socket client = listener.accept();
            Socket server = new Socket(loopback, port);
            client.setTcpNoDelay(true);
            server.setTcpNoDelay(true);
            BlockingQueue<Chunk> replies = new LinkedBlockingQueue<>();
            start(
                () -> {
                  try (client;
                      server) {
                    client.getInputStream().transferTo(server.getOutputStream());
                  }
                });
            start(() -> stamp(server, replies, delay.toNanos()));
            start(() -> deliver(replies, client));
          }
        });
    return listener.getLocalPort();
  }

  private static void stamp(Socket from, BlockingQueue<Chunk> to, long nanos) throws IOException {
    byte[] buffer = new byte[1 << 16];
    for (int length; (length = from.getInputStream().read(buffer)) > 0; ) {
      to.add(new Chunk(System.nanoTime() + nanos, Arrays.copyOf(buffer, length)));
    }
  }

  private static void deliver(BlockingQueue<Chunk> from, Socket to)
      throws IOException, InterruptedException {
    while (true) {
      Chunk chunk = from.take();
      for (long left; (left = chunk.due - System.nanoTime()) > 0; ) {
        LockSupport.parkNanos(left);
      }
      to.getOutputStream().write(chunk.bytes);
    }
  }

  private static void start(Work work) {
    Thread thread =
        new Thread(
            () -> {
              try {
                work.run();
              } catch (IOException | InterruptedException closed) {
                // One side has hung up.
              }
            });
    thread.setDaemon(true);
    thread.start();
  }
}
