package io.floodweir.spring.annotation;

import io.floodweir.Ticket;
import io.floodweir.spring.request.LimitedRequest;
import java.lang.reflect.AnnotatedElement;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.http.ProblemDetail;
import org.springframework.http.ResponseEntity;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.security.core.AuthenticationException;
import org.springframework.util.ClassUtils;
import org.springframework.web.ErrorResponse;
import org.springframework.web.bind.annotation.ResponseStatus;

/**
 * Ends a call's ticket with a status, for {@code count-status}: the one that the method's result or
 * exception stands for, else that of the HTTP response.
 *
 * @param request null if the call is not known to be part of one
 */
record Outcome(Ticket ticket, LimitedRequest request, MethodInvocation invocation) {
  private static final int NONE = -1;
  private static final int OK = 200;
  private static final boolean WEB = has("org.springframework.web.ErrorResponse");
  private static final boolean SECURITY =
      has("org.springframework.security.core.AuthenticationException");

  /** Takes a result, or else an error. */
  void accept(Object result, Throwable error) {
    // The permits are the method's, even if the ticket goes on to wait for the response's status.
    if (ticket.isDone()) {
      ticket.release();
    } else {
      ticket.close();
    }
    if (!ticket.isOpen()) {
      return;
    }
    boolean isWrapper = error instanceof CompletionException || error instanceof ExecutionException;
    Object outcome = error == null ? result : isWrapper ? error.getCause() : error;
    int status = SECURITY ? Security.statusOf(outcome) : NONE;
    if (status == NONE && WEB) {
      status = Web.statusOf(outcome);
    }
    if (status != NONE && request != null) {
      request.endNow(ticket, status);
    } else if (status != NONE) {
      ticket.end(status);
    } else if (request != null) {
      request.endWithResponse(ticket);
    } else if (error != null) {
      // Only an exception handler knows what it stands for.
      ticket.end(LimitedRequest.UNKNOWN_STATUS);
    } else {
      ticket.end(WEB ? Web.statusOfReturn(invocation) : OK);
    }
  }

  private static boolean has(String className) {
    return ClassUtils.isPresent(className, Outcome.class.getClassLoader());
  }

  private static final class Security {
    static int statusOf(Object outcome) {
      return outcome instanceof AuthenticationException ? 401 : NONE;
    }
  }

  private static final class Web {
    static int statusOf(Object outcome) {
      if (outcome instanceof ResponseEntity<?> entity) {
        return entity.getStatusCode().value();
      }
      if (outcome instanceof ErrorResponse error) {
        return error.getStatusCode().value();
      }
      if (outcome instanceof ProblemDetail problem) {
        return problem.getStatus();
      }
      return outcome instanceof Throwable ? declared(outcome.getClass(), NONE) : NONE;
    }

    static int statusOfReturn(MethodInvocation invocation) {
      for (Object argument : invocation.getArguments()) {
        if (argument instanceof ServerHttpResponse response && response.getStatusCode() != null) {
          return declared(invocation.getMethod(), response.getStatusCode().value());
        }
      }
      return declared(invocation.getMethod(), OK);
    }

    private static int declared(AnnotatedElement element, int otherwise) {
      ResponseStatus declared =
          AnnotatedElementUtils.findMergedAnnotation(element, ResponseStatus.class);
      return declared == null ? otherwise : declared.code().value();
    }
  }
}
