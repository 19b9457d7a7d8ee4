.PHONY: jni jni-dev lint-java check-java format-java bench-java-build

lint: lint-java
check: check-java
format: format-java

REACTOR := $(MVN) --file java/pom.xml

# Builds the JNI library, and puts it where Maven packs it from.
jni:
	scripts/build-jni $(PROFILE)

jni-dev:
	scripts/build-jni dev

jars: jni
	$(REACTOR) -Prelease -Dmaven.test.skip install

# The compiler is the linter: -Xlint, -Xdoclint and -Werror.
lint-java:
	$(REACTOR) -Pbench spotless:check test-compile

check-java: jni-dev
	$(REACTOR) verify

format-java:
	$(REACTOR) -Pbench spotless:apply

bench-java-build: jni
	$(REACTOR) --quiet -Pbench -Dmaven.test.skip package
