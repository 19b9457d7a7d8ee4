.PHONY: jni jni-dev lint-workflows lint-java check-java format-java bench-java-build bench-java

lint: lint-java lint-workflows
check: check-java
format: format-java
benchmarks: bench-java

REACTOR := $(MVN) --file java/pom.xml
# What users depend on, without the tests' and examples' modules.
LIBRARIES := --projects :floodweir-spring-boot-starter --also-make

# Builds the JNI library, and puts it where Maven packs it from.
jni:
	scripts/build-jni $(PROFILE)

jni-dev:
	scripts/build-jni dev

jars: jni
	$(REACTOR) $(LIBRARIES) -Dmaven.test.skip install

# The compiler is the linter: -Xlint, -Xdoclint and -Werror.
lint-java:
	$(REACTOR) -Pbench spotless:check test-compile

lint-workflows:
	scripts/need actionlint shellcheck
	actionlint .github/workflows/*.yml

check-java: jni-dev
	scripts/need redis-server openssl
	$(REACTOR) verify
	scripts/try-jar java/floodweir/target/floodweir-[0-9]*[0-9].jar

format-java:
	$(REACTOR) -Pbench spotless:apply

bench-java-build: jni
	$(REACTOR) --quiet -Pbench -Dmaven.test.skip package

$(TARGET)/empty_jni.so: bench/c/empty_jni.c
	mkdir -p $(@D)
	$(CC) -O2 -fPIC -shared $(C_WARNINGS) $< -o $@

bench-java: export FLOODWEIR_EMPTY_JNI := $(TARGET)/empty_jni.so
bench-java: bench-java-build $(TARGET)/empty_jni.so
	for main in Main PlainLoops; do \
	  java -cp 'bench/java/engine/target/classes:bench/java/engine/target/lib/*' \
	    io.floodweir.bench.engine.$$main $(FILTER); \
	done
