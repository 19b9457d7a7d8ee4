package io.floodweir.bench.spring;

/**
 * Runs the benchmarks whose names contain the argument: filter, annotation, wrk-tomcat, wrk-netty.
 */
public final class Main {
  private Main() {}

  public static void main(String[] arguments) throws Exception {
    String wanted = arguments.length == 0 ? "" : arguments[0];
    if ("filter".contains(wanted)) {
      FilterBench.run();
    }
    if ("annotation".contains(wanted)) {
      AnnotationBench.run();
    }
    for (Services.Server server : Services.Server.values()) {
      if (("wrk-" + server).contains(wanted)) {
        ThroughputBench.run(server);
      }
    }
  }
}
