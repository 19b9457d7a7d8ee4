#!/usr/bin/env bash
# Usage: tests/platforms/run.sh NATIVES PLATFORM...
# On each platform's own C library, loads its JNI library and runs the engine's vectors and race tests. Where there is a JVM, it
# also decides through a jar that has all the libraries.
set -euo pipefail
natives=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

scripts/release/jars "$natives" "$work" --quiet -Dgpg.skip -Dmaven.javadoc.skip
jar=$(echo "$work"/io/floodweir/floodweir/*/floodweir-*[0-9].jar)
javac -cp "$jar" -d "$work/classes" java/floodweir/src/test/java/io/floodweir/Child.java

decides() {
  local answer
  answer=$("$@" -Xcheck:jni -cp "$jar:$work/classes" io.floodweir.Child decide)
  [ "$answer" = 'true false' ] || { echo "The jar does not work on $platform: $answer" >&2 && return 1; }
}

for name; do
  # shellcheck source=scripts/cross/platform.sh
  source scripts/cross/platform.sh "$name"
  echo "== $platform"
  scripts/cross/cargo "$platform" test -p floodweir --test vectors --test races --test panics

  PATH=$root/target/tools/cross-toolchain/bin:$PATH scripts/cross/cc tests/platforms/load.c -ldl -lc -o "$work/load"
  scripts/cross/run "$platform" "$work/load" "$natives/$platform/libfloodweir_jni.so"

  if [ "$platform" = "linux-$(uname -m)" ]; then
    decides java
  elif [ "$platform" = linux-aarch64 ]; then
    scripts/need java-aarch64 qemu-aarch64
    system=$root/target/tools/java-aarch64
    # The package's links to its settings are absolute, so they are followed here.
    home=$system/usr/lib/jvm/java-17-openjdk-arm64
    find "$home" -lname '/etc/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$system" {} \;
    decides qemu-aarch64 -L "$system" "$home/bin/java" -Xint
  fi
done
