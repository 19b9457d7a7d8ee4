package io.floodweir.bench.soak;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;

/** The shop's clients, a thread each. Each knows how many of its requests should pass. */
final class Traffic implements AutoCloseable {
  static final int RATE = 20;
  static final int BURST = 100;

  /** The addresses that only the rule of {@link #RATE} a second holds back. */
  static final String PACED = "198.19.0.";

  /** The shop gives a visitor three searches, and one more every 20 minutes. */
  private static final int SEARCHES = 3;

  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final List<Future<Check>> clients = new ArrayList<>();
  private final AtomicLong addresses = new AtomicLong();
  private final AtomicLong sent = new AtomicLong();
  private final AtomicLong refused = new AtomicLong();
  private final String shop;
  private volatile boolean running = true;

  Traffic(String port) throws IOException {
    shop = "http://127.0.0.1:" + port;
    // The first request is slow, and would count against the paced client's time.
    search(newAddress());
    for (Callable<Check> client :
        List.<Callable<Check>>of(this::paced, this::blocked, this::flood, this::guessers)) {
      clients.add(threads.submit(client));
    }
  }

  /** Keeps a bucket of its own: while the machine stalls, a full one rightly overflows. */
  private Check paced() throws IOException {
    long start = System.nanoTime();
    long last = start;
    double tokens = BURST;
    long modelled = 0;
    long passed = 0;
    while (running) {
      passed += search(PACED + 1);
      long now = System.nanoTime();
      tokens = Math.min(BURST, tokens + RATE * (now - last) / 1e9);
      last = now;
      if (tokens >= 1) {
        tokens--;
        modelled++;
      }
    }
    long most = BURST + RATE * (last - start) / 1_000_000_000;
    return new Check("passed, of a client always over its rate", passed, modelled - RATE, most);
  }

  /** Shares its full table with the flood, and must never be forgotten. */
  private Check blocked() throws IOException {
    String address = newAddress();
    long start = System.nanoTime();
    long passed = 0;
    while (running) {
      passed += search(address);
    }
    long seconds = (System.nanoTime() - start) / 1_000_000_000;
    return new Check(
        "passed, of a blocked client in the flood",
        passed,
        SEARCHES + (seconds - 5) / 1200,
        SEARCHES + seconds / 1200);
  }

  private Check flood() throws IOException {
    long newcomers = 0;
    long passed = 0;
    for (; running; newcomers++) {
      passed += search(newAddress());
    }
    return new Check("passed, of one-off clients", passed, newcomers, newcomers);
  }

  /** The shop checks three passwords for an account. */
  private Check guessers() throws IOException {
    long guessers = 0;
    long checked = 0;
    for (; running; guessers++) {
      String address = newAddress();
      for (int guess = 0; guess < 12; guess++) {
        checked += send(address, "/login", "username=ann&password=guess", 401);
      }
    }
    return new Check("passwords checked, of 12 a guesser", checked, 3 * guessers, 3 * guessers);
  }

  /** Each is a /64 of its own, in the range kept for documentation. */
  private String newAddress() {
    long next = addresses.incrementAndGet();
    return "2001:db8:%x:%x::1".formatted(next >> 16, next & 0xffff);
  }

  private int search(String address) throws IOException {
    return send(address, "/api/search", null, 200);
  }

  /** Returns 1 if the request passed the limiter, and 0 if it got a 429. */
  private int send(String address, String path, String form, int usualStatus) throws IOException {
    var request =
        (HttpURLConnection) URI.create(shop + path).toURL().openConnection(Proxy.NO_PROXY);
    request.setRequestProperty("X-Forwarded-For", address);
    if (form != null) {
      request.setDoOutput(true);
      request.getOutputStream().write(form.getBytes(StandardCharsets.UTF_8));
    }
    int status = request.getResponseCode();
    try (InputStream body = status < 400 ? request.getInputStream() : request.getErrorStream()) {
      if (body != null) {
        body.transferTo(OutputStream.nullOutputStream());
      }
    }
    sent.incrementAndGet();
    if (status == 429) {
      refused.incrementAndGet();
      return 0;
    }
    if (status != usualStatus) {
      throw new IOException(path + " answered " + status);
    }
    return 1;
  }

  /** False once a client has failed. */
  boolean isRunning() {
    return clients.stream().noneMatch(Future::isDone);
  }

  long sent() {
    return sent.get();
  }

  long refused() {
    return refused.get();
  }

  /** Waits for the clients, which stop on {@link #close()}. */
  List<Check> checks() throws InterruptedException, ExecutionException {
    List<Check> checks = new ArrayList<>();
    for (Future<Check> client : clients) {
      checks.add(client.get());
    }
    return checks;
  }

  @Override
  public void close() {
    running = false;
    threads.shutdown();
  }
}
