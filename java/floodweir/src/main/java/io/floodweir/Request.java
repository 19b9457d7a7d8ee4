package io.floodweir;

import java.net.InetAddress;
import java.util.Objects;

/**
 * What {@link Rules} reads of an HTTP request. A null value means that the request has none.
 *
 * <p>It is cheap to make, not thread-safe, and not kept after the call that it is given to.
 */
public final class Request {
  private final String method;
  private final String path;
  private String query;
  private String route;
  private Object peer;
  private String[] headers;
  private String[] form;
  private boolean hasPassword;

  /**
   * Describes a request.
   *
   * @param path as it was sent, not decoded, and without a context path. It may have the query.
   */
  public Request(String method, String path) {
    this.method = Objects.requireNonNull(method, "method");
    this.path = Objects.requireNonNull(path, "path");
  }

  /** The query as it was sent, without its {@code ?}, if the path does not have it. */
  public Request query(String raw) {
    query = raw;
    return this;
  }

  /** The other end of the socket: {@code 192.0.2.1}, {@code [::1]:80} or {@code unix}. */
  public Request peer(String address) {
    peer = address;
    return this;
  }

  /** The other end of the socket. */
  public Request peer(InetAddress address) {
    peer = address;
    return this;
  }

  /** The template of the request's handler, such as {@code /orders/{id}}. Never the path itself. */
  public Request route(String template) {
    route = template;
    return this;
  }

  /** Adds one line of a header. Only {@link Needs#headers(String)} are read. */
  public Request header(String name, String value) {
    headers = Pairs.add(headers, name, value);
    return this;
  }

  /** Adds one decoded value of a form field. Only {@link Needs#params()} are read. */
  public Request form(String name, String value) {
    form = Pairs.add(form, name, value);
    return this;
  }

  /** Says that the request carries a password, which is wrong unless it identifies the caller. */
  public Request hasPassword(boolean hasPassword) {
    this.hasPassword = hasPassword;
    return this;
  }

  Frame putInto(Frame frame) {
    frame.put(method);
    if (query == null) {
      frame.put(path);
    } else {
      frame.put(path, "?", query);
    }
    if (peer instanceof InetAddress address) {
      frame.put(true).put(address.getAddress());
    } else {
      frame.put(false).putOrEmpty((String) peer);
    }
    Pairs.put(frame, headers);
    Pairs.put(frame, form);
    return frame.put(hasPassword).putOrEmpty(route);
  }
}
