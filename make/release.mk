.PHONY: jni-linux jars-linux release release-jars lint-crates soak-release soak-platforms

lint: lint-crates
soak: soak-release soak-platforms

PLATFORMS ?= linux-x86_64 linux-aarch64 linux-musl-x86_64 linux-musl-aarch64

jni-linux:
	scripts/cross/build-jni $(PROFILE) target/natives $(PLATFORMS)

jars-linux: jni-linux
	$(REACTOR) $(LIBRARIES) -Dmaven.test.skip install

release:
	@scripts/release/prepare '$(NATIVES)'

# Packs every library in target/natives, and gathers the jars, sources, Javadoc and POMs, unsigned, in target/jars.
release-jars:
	rm -rf target/jars target/maven
	scripts/release/jars target/natives target/maven -Dgpg.skip
	mkdir target/jars
	cp target/maven/io/floodweir/*/*/*.{jar,pom} target/jars

lint-crates:
	scripts/check-crates

soak-release: jni-dev
	tests/release.sh target/natives

soak-platforms:
	scripts/cross/build-jni $(PROFILE) $(TARGET)/cross/natives $(PLATFORMS)
	tests/platforms/run.sh $(TARGET)/cross/natives $(PLATFORMS)
