package io.floodweir;

import java.lang.reflect.Constructor;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/**
 * Makes records of what Rust serialized, by name.
 *
 * <p>The field {@code reset_after} fills the component {@code resetAfter}. The word {@code
 * too-costly} is the constant {@code TOO_COSTLY}, and the event {@code redis-up} is the record
 * {@code RedisUp}. Times are in seconds, and a map is a list of pairs.
 */
final class Records {
  private record Shape(Constructor<?> constructor, List<String> fields, List<Type> types) {}

  private static final ClassValue<Shape> SHAPES =
      new ClassValue<>() {
        @Override
        protected Shape computeValue(Class<?> type) {
          List<RecordComponent> parts = List.of(type.getRecordComponents());
          try {
            return new Shape(
                type.getDeclaredConstructor(
                    parts.stream().map(RecordComponent::getType).toArray(Class<?>[]::new)),
                parts.stream().map(Records::field).toList(),
                parts.stream().map(RecordComponent::getGenericType).toList());
          } catch (NoSuchMethodException e) {
            throw new IllegalStateException(e);
          }
        }
      };

  private Records() {}

  static Object bind(Object value, Type type) {
    if (type instanceof ParameterizedType generic) {
      return container(value, generic.getRawType(), generic.getActualTypeArguments());
    }
    Class<?> target = (Class<?>) type;
    if (value instanceof Map<?, ?> fields) {
      return record(fields, target == Event.class ? kind(fields.remove("event")) : target);
    }
    if (value instanceof String word && target.isEnum()) {
      String name = word.replace('-', '_').toUpperCase(Locale.ROOT);
      return Arrays.stream(target.getEnumConstants())
          .filter(constant -> ((Enum<?>) constant).name().equals(name))
          .findAny()
          .orElseThrow(() -> bug(target + " lacks " + name));
    }
    if (value instanceof Double seconds && (target == Duration.class || target == Instant.class)) {
      BigDecimal nanos = BigDecimal.valueOf(seconds).remainder(BigDecimal.ONE).movePointRight(9);
      Duration time =
          Duration.ofSeconds(
              seconds.longValue(), nanos.setScale(0, RoundingMode.HALF_UP).longValue());
      return target == Instant.class ? Instant.EPOCH.plus(time) : time;
    }
    if (value instanceof Long number && (target == int.class || target == Integer.class)) {
      return number.intValue();
    }
    return value;
  }

  private static Object container(Object value, Type raw, Type[] of) {
    if (raw == Optional.class) {
      return Optional.ofNullable(value).map(present -> bind(present, of[0]));
    }
    List<?> items = (List<?>) value;
    if (raw == List.class) {
      return items.stream().map(item -> bind(item, of[0])).toList();
    }
    Map<Object, Object> map = new LinkedHashMap<>();
    for (Object pair : items) {
      map.put(((List<?>) pair).get(0), bind(((List<?>) pair).get(1), of[1]));
    }
    return Collections.unmodifiableMap(map);
  }

  private static Object record(Map<?, ?> fields, Class<?> type) {
    Shape shape = SHAPES.get(type);
    Object[] arguments = new Object[shape.fields.size()];
    for (int i = 0; i < arguments.length; i++) {
      String field = shape.fields.get(i);
      if (!fields.containsKey(field)) {
        throw bug("Rust sent no " + field + " for " + type);
      }
      arguments[i] = bind(fields.remove(field), shape.types.get(i));
    }
    // So the tests fail when Rust gains a field and Java does not.
    assert fields.isEmpty() : type + " has no component for " + fields.keySet();
    try {
      return shape.constructor.newInstance(arguments);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }

  private static Class<?> kind(Object event) {
    return Arrays.stream(Event.class.getPermittedSubclasses())
        .filter(kind -> kind.getSimpleName().equalsIgnoreCase(event.toString().replace("-", "")))
        .findAny()
        .orElseThrow(() -> bug("Event has no record for " + event));
  }

  private static String field(RecordComponent component) {
    String name = component.getName();
    // A component cannot have a keyword's name.
    return name.equals("defaultValue")
        ? "default"
        : name.replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
  }

  private static IllegalStateException bug(String what) {
    return new IllegalStateException("A bug in Floodweir: " + what);
  }
}
