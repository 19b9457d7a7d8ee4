package io.floodweir;

import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Function;

/** A native result that may come from the Redis thread. Users never see this future. */
final class Later extends CompletableFuture<byte[]> implements Consumer<byte[]> {
  @Override
  public void accept(byte[] result) {
    complete(result);
  }

  /** Takes what the native method returned, which is null if the result is still to come. */
  Later orNow(byte[] result) {
    if (result != null) {
      complete(result);
    }
    return this;
  }

  <T> CompletableFuture<T> read(Function<Reply, T> reader) {
    return isDone()
        ? completedFuture(reader.apply(new Reply(join())))
        : thenApplyAsync(result -> reader.apply(new Reply(result)), Async.POOL);
  }
}
