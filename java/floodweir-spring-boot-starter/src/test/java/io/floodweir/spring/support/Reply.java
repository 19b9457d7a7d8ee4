package io.floodweir.spring.support;

import java.net.http.HttpHeaders;
import java.util.List;

/** An HTTP response. */
public record Reply(int status, HttpHeaders allHeaders, String body) {
  /** The header's first value, or null. */
  public String header(String name) {
    return allHeaders.firstValue(name).orElse(null);
  }

  public List<String> headers(String name) {
    return allHeaders.allValues(name);
  }
}
