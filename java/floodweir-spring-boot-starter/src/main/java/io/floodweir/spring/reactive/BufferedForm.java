package io.floodweir.spring.reactive;

import java.util.Map;
import org.springframework.core.ResolvableType;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.core.io.buffer.DataBufferLimitException;
import org.springframework.core.io.buffer.DataBufferUtils;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatusCode;
import org.springframework.http.MediaType;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;
import org.springframework.util.LinkedMultiValueMap;
import org.springframework.util.MultiValueMap;
import org.springframework.web.server.ResponseStatusException;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.ServerWebExchangeDecorator;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * An exchange whose form has been read, and whose body can still be read byte for byte: a gateway
 * must pass it on, and a webhook may check its signature.
 */
final class BufferedForm extends ServerWebExchangeDecorator {
  private static final ResolvableType FORM =
      ResolvableType.forClassWithGenerics(MultiValueMap.class, String.class, String.class);

  private final ServerHttpRequest request;
  private final Mono<MultiValueMap<String, String>> form;

  private BufferedForm(ServerWebExchange exchange, byte[] body, FormHttpMessageReader reader) {
    super(exchange);
    request =
        new ServerHttpRequestDecorator(exchange.getRequest()) {
          @Override
          public Flux<DataBuffer> getBody() {
            return Flux.defer(() -> Flux.just(exchange.getResponse().bufferFactory().wrap(body)));
          }
        };
    // With no bytes left to read, an earlier filter may have taken them, and cached the form.
    form =
        body.length == 0
            ? exchange.getFormData()
            : reader
                .readMono(FORM, request, Map.of())
                .<MultiValueMap<String, String>>map(fields -> fields)
                .defaultIfEmpty(new LinkedMultiValueMap<>())
                .cache();
  }

  static boolean isForm(ServerHttpRequest request) {
    String type = request.getHeaders().getFirst(HttpHeaders.CONTENT_TYPE);
    try {
      return type != null
          && MediaType.APPLICATION_FORM_URLENCODED.isCompatibleWith(MediaType.parseMediaType(type));
    } catch (IllegalArgumentException unreadable) {
      return false;
    }
  }

  /** Reads the body, up to the size that the application's own form reader allows. */
  static Mono<ServerWebExchange> read(ServerWebExchange exchange, FormHttpMessageReader reader) {
    return DataBufferUtils.join(exchange.getRequest().getBody(), reader.getMaxInMemorySize())
        .map(BufferedForm::toBytes)
        .onErrorMap(
            DataBufferLimitException.class,
            e -> new ResponseStatusException(HttpStatusCode.valueOf(413), e.getMessage()))
        .defaultIfEmpty(new byte[0])
        .map(body -> new BufferedForm(exchange, body, reader));
  }

  private static byte[] toBytes(DataBuffer buffer) {
    byte[] bytes = new byte[buffer.readableByteCount()];
    buffer.read(bytes);
    DataBufferUtils.release(buffer);
    return bytes;
  }

  @Override
  public ServerHttpRequest getRequest() {
    return request;
  }

  @Override
  public Mono<MultiValueMap<String, String>> getFormData() {
    return form;
  }
}
