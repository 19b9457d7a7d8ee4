.PHONY: need-prometheus bench-spring soak

DURATION ?= 15m

benchmarks: bench-spring

# The starter's tests run the dashboard's queries and the alert rules in a real Prometheus.
check-java: need-prometheus
need-prometheus:
	scripts/need prometheus

bench-spring: bench-java-build
	scripts/need wrk
	java --enable-native-access=ALL-UNNAMED \
	  -cp 'bench/java/spring/target/classes:bench/java/spring/target/lib/*' io.floodweir.bench.spring.Main $(FILTER)

soak: bench-java-build
	scripts/soak $(DURATION)
