package io.floodweir.spring.config;

import java.time.Duration;
import java.util.List;
import java.util.Map;

/**
 * The settings of one of the {@code limiters}. Nothing is bound to this type: editors read it to
 * complete names inside a map, which property metadata cannot list.
 */
public interface LimiterProperties {
  /** Limits that must all pass, such as {@code 20/s burst 50}, or {@code unlimited}. */
  void setLimit(List<String> limit);

  /** Limits that replace {@code limit}, by the caller's plan. */
  void setPlans(Map<String, List<String>> plans);

  /** The cost of a request: a number, or {@code attr:NAME}. */
  void setCost(String cost);

  /** The response statuses that keep their charge, such as 401 or 4xx. */
  void setCountStatus(List<String> countStatus);

  /** The shares of a quota, such as 80%, at which a key gets one event in each window. */
  void setWarnAt(List<String> warnAt);

  /** Whether to refuse, to warn, or only to count. */
  void setMode(Mode mode);

  /** Shuts out a key that is refused too often. */
  void setBan(Ban ban);

  /** How long a request may wait for quota, or for a permit. */
  void setMaxWait(Duration maxWait);

  /** Shrinks the limits while this node is overloaded. */
  void setAdaptive(Adaptive adaptive);

  /** Whether to count in Redis, if there is one, or on this node alone. */
  void setScope(Scope scope);

  /** How to decide while Redis is down. */
  void setOnFailure(OnFailure onFailure);

  /** This node's part of a limit while Redis is down. */
  void setLocalShare(Double localShare);

  /** Whether a node may pay Redis in advance for a hot key's calls. */
  void setLease(Lease lease);

  /** The most keys that it remembers. */
  void setMaxKeys(Long maxKeys);

  /** What a full table does about a new key. */
  void setOnFull(OnFull onFull);

  interface Ban {
    /** The limit on one key's refusals. */
    void setAfter(String after);

    /** How long each ban in a row lasts; the last repeats. */
    void setFor(List<Duration> durations);
  }

  interface Adaptive {
    /** The target for CPU use, up to 1. */
    void setCpu(Double cpu);

    /** The target for the length of the server's queue. */
    void setQueue(Long queue);

    /** The target for requests in flight. */
    void setInFlight(Long inFlight);

    /** The least part of the limits that is always kept. */
    void setFloor(Double floor);
  }

  enum Mode {
    ENFORCE,
    SOFT,
    SHADOW
  }

  enum Lease {
    ON,
    OFF
  }

  enum Scope {
    SHARED,
    LOCAL
  }

  enum OnFailure {
    LOCAL,
    OPEN,
    CLOSED
  }

  enum OnFull {
    EVICT,
    REFUSE
  }
}
