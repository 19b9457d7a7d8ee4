package io.floodweir;

import java.util.List;

/**
 * What the loaded {@link Rules} ask of the integration, which need not gather anything else.
 *
 * @param headers the names of the request headers that are read, in lower case
 * @param postHeaders those and the further ones of a POST, which may override its method
 * @param optionsHeaders those and the further ones that tell whether OPTIONS is a CORS preflight
 * @param params the names of the query and form fields that are read
 * @param attrs the names of the attributes that are read
 * @param identity whether a rule waits for {@link Ticket#identify}
 * @param roles whether a condition reads {@link Identity#role}
 * @param route whether a key or a condition reads {@link Request#route}
 * @param end whether a rule waits for {@link Ticket#end(int)}
 * @param permits whether a rule or limiter has a {@code concurrent} limit
 * @param cpu whether a rule adapts to CPU use, by {@link Rules#report}
 * @param queue whether a rule adapts to the queue's length
 * @param inFlight whether a rule adapts to the requests in flight
 * @param redis whether Redis is in use
 * @param waits whether a request may be delayed
 */
public record Needs(
    List<String> headers,
    List<String> postHeaders,
    List<String> optionsHeaders,
    List<String> params,
    List<String> attrs,
    boolean identity,
    boolean roles,
    boolean route,
    boolean end,
    boolean permits,
    boolean cpu,
    boolean queue,
    boolean inFlight,
    boolean redis,
    boolean waits) {

  /** The names of all the headers that are read in a request with this method. */
  public List<String> headers(String method) {
    if (method.equalsIgnoreCase("POST")) {
      return postHeaders;
    }
    return method.equalsIgnoreCase("OPTIONS") ? optionsHeaders : headers;
  }
}
