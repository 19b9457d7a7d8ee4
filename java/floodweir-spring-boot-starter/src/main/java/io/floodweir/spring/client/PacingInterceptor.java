package io.floodweir.spring.client;

import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import io.floodweir.spring.annotation.RateLimitedException;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.Objects;
import java.util.function.Function;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpRequest;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.client.ClientHttpRequestExecution;
import org.springframework.http.client.ClientHttpRequestInterceptor;
import org.springframework.http.client.ClientHttpResponse;

/**
 * Paces the calls of a {@code RestClient} or {@code RestTemplate} by a named limiter, and pauses it
 * when the partner answers 429 or 503 with {@code Retry-After}. Immutable.
 *
 * <p>A call waits for up to the limiter's {@code max-wait}, and else fails with {@link
 * RateLimitedException} without being sent. It holds any permits until its response is closed.
 */
public final class PacingInterceptor implements ClientHttpRequestInterceptor {
  private final Pacing pacing;
  private final Function<HttpRequest, String> keys;

  /**
   * Counts all calls under one key.
   *
   * @throws IllegalArgumentException if {@code limiter} is not one of {@code floodweir.limiters}
   */
  public PacingInterceptor(Rules rules, String limiter) {
    this(new Pacing(rules, limiter, Pacing.DEFAULT_MAX_PAUSE), request -> "");
  }

  private PacingInterceptor(Pacing pacing, Function<HttpRequest, String> keys) {
    this.pacing = pacing;
    this.keys = keys;
  }

  /** A copy that counts and pauses each key apart, such as each host or each account. */
  public PacingInterceptor withKey(Function<HttpRequest, String> key) {
    return new PacingInterceptor(pacing, Objects.requireNonNull(key, "key"));
  }

  /** A copy that cuts a longer {@code Retry-After} to this. The default is an hour. */
  public PacingInterceptor withMaxPause(Duration maxPause) {
    return new PacingInterceptor(pacing.withMaxPause(maxPause), keys);
  }

  @Override
  public ClientHttpResponse intercept(
      HttpRequest request, byte[] body, ClientHttpRequestExecution execution) throws IOException {
    String key = keys.apply(request);
    Ticket ticket = pacing.acquire(key);
    ClientHttpResponse response = null;
    try {
      Verdict verdict = ticket.await();
      if (!verdict.isAllowed()) {
        throw new RateLimitedException(verdict);
      }
      response = execution.execute(request, body);
      HttpStatusCode status = response.getStatusCode();
      pacing.pauseIfAsked(key, status, response.getHeaders()).join();
      return ticket.isOpen()
          ? new HeldResponse(response, () -> ticket.end(status.value()))
          : response;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("Interrupted while waiting for " + pacing.limiter());
    } catch (IOException | RuntimeException | Error e) {
      ticket.close();
      if (response != null) {
        response.close();
      }
      throw e;
    }
  }

  private record HeldResponse(ClientHttpResponse response, Runnable end)
      implements ClientHttpResponse {
    @Override
    public HttpStatusCode getStatusCode() throws IOException {
      return response.getStatusCode();
    }

    @Override
    public String getStatusText() throws IOException {
      return response.getStatusText();
    }

    @Override
    public HttpHeaders getHeaders() {
      return response.getHeaders();
    }

    /** A caller that is given the body as a stream closes only that. */
    @Override
    public InputStream getBody() throws IOException {
      return new FilterInputStream(response.getBody()) {
        @Override
        public void close() throws IOException {
          try {
            super.close();
          } finally {
            end.run();
          }
        }
      };
    }

    @Override
    public void close() {
      try {
        response.close();
      } finally {
        end.run();
      }
    }
  }
}
