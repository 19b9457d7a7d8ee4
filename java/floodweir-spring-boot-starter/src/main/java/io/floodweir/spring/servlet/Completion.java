package io.floodweir.spring.servlet;

import io.floodweir.spring.RateLimitAttributes;
import io.floodweir.spring.RequestLoad;
import io.floodweir.spring.request.LimitedRequest;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;

/** Ends a request's tickets once, when its response is complete or its client has gone. */
final class Completion implements AsyncListener {
  /** The request and response to pass on. */
  final HttpServletRequest request;

  final HttpServletResponse response;

  private final LimitedRequest limited;
  private final boolean mayHaveCost;
  private final RequestLoad load;
  private final AtomicBoolean ended = new AtomicBoolean();
  private volatile boolean isAsync;
  private volatile boolean cutShort;

  /** Kept here, as the server recycles a request whose client has gone. */
  private volatile Object cost;

  /**
   * {@code mayHaveCost} says that a rule may wait for the handler's actual cost, and {@code
   * mayHoldPermits} that the request has permits or may yet take some.
   */
  Completion(
      LimitedRequest limited,
      HttpServletRequest request,
      HttpServletResponse response,
      boolean mayHaveCost,
      boolean mayHoldPermits,
      RequestLoad load) {
    this.limited = limited;
    this.request = mayHaveCost ? new CostKeeper(request) : request;
    this.response = mayHaveCost || mayHoldPermits ? new WatchedBody(response) : response;
    this.mayHaveCost = mayHaveCost;
    this.load = load;
    load.requestStarted();
  }

  /** {@code returned} is false if the filters threw. */
  void afterFilters(boolean returned) {
    if (returned && request.isAsyncStarted()) {
      isAsync = true;
      request.getAsyncContext().addListener(this);
      if (cutShort) {
        end(response.getStatus());
      }
    } else {
      end(returned ? response.getStatus() : HttpServletResponse.SC_INTERNAL_SERVER_ERROR);
    }
  }

  private void end(int status) {
    if (ended.getAndSet(true)) {
      return;
    }
    Object failed = request.getAttribute(RateLimitAttributes.AUTHENTICATION_FAILED);
    int counted = LimitedRequest.countedStatus(status, failed);
    Object known = mayHaveCost ? request.getAttribute(RateLimitAttributes.ACTUAL_COST) : null;
    try {
      if (mayHaveCost && isAsync && cutShort) {
        limited.endOnceCostIsKnown(counted, () -> cost == null ? known : cost);
      } else if (!isAsync && limited.holdsPermits()) {
        AfterFilters.whenOver(request, status, limited.endLater(counted, known));
      } else {
        limited.end(counted, known);
      }
    } finally {
      load.requestEnded();
    }
  }

  /** Not every server goes on to complete a response whose client has gone. */
  private void clientHasGone() {
    cutShort = true;
    if (isAsync && !ended.get()) {
      end(response.getStatus());
    }
  }

  @Override
  public void onComplete(AsyncEvent event) {
    end(response.getStatus());
  }

  @Override
  public void onStartAsync(AsyncEvent event) {
    event.getAsyncContext().addListener(this);
  }

  @Override
  public void onTimeout(AsyncEvent event) {
    cutShort = true;
  }

  @Override
  public void onError(AsyncEvent event) {
    cutShort = true;
    if (response.isCommitted()) {
      clientHasGone();
    }
  }

  private final class CostKeeper extends HttpServletRequestWrapper {
    CostKeeper(HttpServletRequest request) {
      super(request);
    }

    @Override
    public void setAttribute(String name, Object value) {
      if (RateLimitAttributes.ACTUAL_COST.equals(name)) {
        cost = value;
      } else {
        super.setAttribute(name, value);
      }
    }

    @Override
    public Object getAttribute(String name) {
      return cost != null && RateLimitAttributes.ACTUAL_COST.equals(name)
          ? cost
          : super.getAttribute(name);
    }
  }

  /** On Jetty and Undertow, a failed write is the only sign that the client has gone. */
  private final class WatchedBody extends HttpServletResponseWrapper {
    WatchedBody(HttpServletResponse response) {
      super(response);
    }

    @Override
    public ServletOutputStream getOutputStream() {
      return new WatchedStream(getResponse(), this::watch);
    }

    @Override
    public void flushBuffer() throws IOException {
      watch(super::flushBuffer);
    }

    private void watch(WatchedStream.Write write) throws IOException {
      try {
        write.run();
      } catch (IOException e) {
        clientHasGone();
        throw e;
      }
    }
  }
}
