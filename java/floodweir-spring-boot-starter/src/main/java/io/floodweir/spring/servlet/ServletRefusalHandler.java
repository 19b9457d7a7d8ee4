package io.floodweir.spring.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.floodweir.Verdict;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** A bean that answers refused requests, in a house format or with a challenge. */
@FunctionalInterface
public interface ServletRefusalHandler {
  /** The default, which writes the RFC 9457 body. */
  ServletRefusalHandler PROBLEM_DETAILS =
      (request, response, verdict) -> {
        byte[] body = verdict.body().getBytes(UTF_8);
        response.setContentLength(body.length);
        response.getOutputStream().write(body);
      };

  /** Writes the answer. The status and headers are already set, and may be changed. */
  void handle(HttpServletRequest request, HttpServletResponse response, Verdict verdict)
      throws IOException;
}
