package io.floodweir.bench.engine;

import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.context.ContextUtil;
import com.alibaba.csp.sentinel.slotchain.DefaultProcessorSlotChain;
import com.alibaba.csp.sentinel.slotchain.ProcessorSlotChain;
import com.alibaba.csp.sentinel.slotchain.SlotChainBuilder;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.RuleConstant;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowSlot;
import com.alibaba.csp.sentinel.slots.clusterbuilder.ClusterBuilderSlot;
import com.alibaba.csp.sentinel.slots.nodeselector.NodeSelectorSlot;
import com.alibaba.csp.sentinel.slots.statistic.StatisticSlot;
import io.floodweir.Limit;
import io.floodweir.Limiter;
import io.floodweir.Permit;
import io.github.resilience4j.bulkhead.Bulkhead;
import io.github.resilience4j.bulkhead.BulkheadConfig;
import java.io.OutputStream;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** The ways to take and release one of a key's permits. One is always free. */
public final class Permits {
  private static final int PERMITS = 10;
  private static final String RESOURCE = "export";

  private Permits() {}

  static Decider floodweir() {
    Limiter limiter = Limiter.of(Limit.concurrent(PERMITS));
    return key -> {
      try (Permit permit = limiter.tryPermit(key)) {
        return permit.isAllowed() ? 1 : 0;
      }
    };
  }

  /** Unfair semaphores are the faster kind. A bulkhead stays in the map once it is made. */
  static Decider resilience4j() {
    BulkheadConfig config =
        BulkheadConfig.custom()
            .maxConcurrentCalls(PERMITS)
            .maxWaitDuration(Duration.ZERO)
            .fairCallHandlingStrategyEnabled(false)
            .build();
    Function<String, Bulkhead> bulkheads = Contender.inMap(key -> Bulkhead.of(RESOURCE, config));
    return key -> {
      Bulkhead bulkhead = bulkheads.apply(key);
      if (!bulkhead.tryAcquirePermission()) {
        return 0;
      }
      bulkhead.releasePermission();
      return 1;
    };
  }

  /** Each thread keeps one context, where by default every call makes its own. */
  static Decider sentinel() {
    System.setProperty("csp.sentinel.log.dir", "target/sentinel");
    // Sentinel prints its settings as it starts, which would land in the middle of a table.
    PrintStream out = System.out;
    System.setOut(new PrintStream(OutputStream.nullOutputStream()));
    ParamFlowRuleManager.loadRules(
        List.of(
            new ParamFlowRule(RESOURCE)
                .setParamIdx(0)
                .setGrade(RuleConstant.FLOW_GRADE_THREAD)
                .setCount(PERMITS)));
    requireSentinelLimits();
    System.setOut(out);
    return key -> {
      if (ContextUtil.getContext() == null) {
        ContextUtil.enter("bench");
      }
      Object[] arguments = {key};
      try {
        SphU.entry(RESOURCE, EntryType.OUT, 1, arguments).exit(1, arguments);
        return 1;
      } catch (BlockException e) {
        return 0;
      }
    };
  }

  /** A chain that had lost the limit would be fast, and mean nothing. */
  private static void requireSentinelLimits() {
    List<com.alibaba.csp.sentinel.Entry> held = new ArrayList<>();
    try {
      while (held.size() <= PERMITS) {
        held.add(0, SphU.entry(RESOURCE, EntryType.OUT, 1, "key"));
      }
      throw new IllegalStateException("Sentinel gave more permits than it has");
    } catch (BlockException expected) {
      held.forEach(entry -> entry.exit(1, "key"));
    }
  }

  /** Sentinel with only the slots that this limit needs. It is found as a service. */
  public static final class ShortChain implements SlotChainBuilder {
    @Override
    public ProcessorSlotChain build() {
      ProcessorSlotChain chain = new DefaultProcessorSlotChain();
      chain.addLast(new NodeSelectorSlot());
      chain.addLast(new ClusterBuilderSlot());
      chain.addLast(new StatisticSlot());
      chain.addLast(new ParamFlowSlot());
      return chain;
    }
  }
}
