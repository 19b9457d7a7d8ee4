package io.floodweir.spring.reactive;

import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Stream;
import reactor.util.context.Context;
import reactor.util.context.ContextView;

/** A Reactor context that reports each context that is made from it by a write, at any depth. */
final class ObservedContext implements Context {
  private final Context delegate;
  private final Consumer<ContextView> onWrite;

  ObservedContext(Context delegate, Consumer<ContextView> onWrite) {
    this.delegate = delegate;
    this.onWrite = onWrite;
  }

  private Context report(Context written) {
    onWrite.accept(written);
    return new ObservedContext(written, onWrite);
  }

  @Override
  public Context put(Object key, Object value) {
    return report(delegate.put(key, value));
  }

  @Override
  public Context putAll(ContextView other) {
    return report(delegate.putAll(other));
  }

  @Override
  public Context delete(Object key) {
    return report(delegate.delete(key));
  }

  @Override
  public <T> T get(Object key) {
    return delegate.get(key);
  }

  @Override
  public boolean hasKey(Object key) {
    return delegate.hasKey(key);
  }

  @Override
  public int size() {
    return delegate.size();
  }

  @Override
  public Stream<Map.Entry<Object, Object>> stream() {
    return delegate.stream();
  }
}
