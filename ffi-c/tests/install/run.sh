#!/usr/bin/env bash
# Installs Floodweir, moves the folder, and uses it from outside the checkout as the manual says.
set -Eeuo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
read -ra warnings <<<"${WARNINGS:?}"

make --no-print-directory install-engine PROFILE=dev PREFIX="$work/engine"
make --no-print-directory install-engine install PROFILE=dev DESTDIR="$work/a stage" PREFIX=/usr
prefix=$work/prefix
mv "$work/a stage/usr" "$prefix"
cp ffi-c/tests/install/{first.*,CMakeLists.txt} docs/{c,cpp}.md "$work"
cd "$work"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

needed() { readelf --dynamic "$1" | sed -n 's/.*NEEDED.*\[\(libfloodweir.*\)\]/\1/p'; }

runs_shared() {
  [ "$(needed "$1")" = "lib${2:-floodweir}.so.0" ]
  LD_LIBRARY_PATH=$prefix/lib "./$1"
}

has_redis() { grep -q 'redis\.call' "$1"; }
lacks_redis() { ! has_redis "$1"; }

# These programs use only the engine, so their link drops the rest.
runs_static() {
  lacks_redis "$1"
  [ -z "$(needed "$1")" ]
  "./$1"
}

# Usage: build PACKAGE OUTPUT COMPILER ARGUMENT...
build() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  "${@:3}" "${warnings[@]}" -o "$2" "${flags[@]}"
}

both_libraries_export_the_header_and_nothing_else() {
  grep -v '^ *//' "$prefix/include/floodweir.h" | grep -o 'floodweir_[a-z_]*(' | tr -d '(' | sort -u >declared
  diff declared <(nm --dynamic --defined-only "$prefix/lib/libfloodweir.so" | awk '{ print $3 }' | sort)
  diff declared <(nm --extern-only --defined-only "$prefix/lib/libfloodweir.a" | awk 'NF == 3 { print $3 }' | sort)
}

pkg_config_links_shared_and_static() {
  build floodweir c-shared cc -std=c99 -O2 first.c
  build floodweir cpp-shared c++ -std=c++20 -O2 -fno-exceptions -fno-rtti first.cpp
  build floodweir-static c-static cc first.c
  build floodweir-static cpp-static c++ -std=c++17 first.cpp
  for language in c cpp; do
    runs_shared $language-shared
    runs_static $language-static
  done
}

the_engine_only_library_links_by_itself() {
  local -x PKG_CONFIG_PATH=$work/engine/lib/pkgconfig
  local prefix=$work/engine
  build floodweir-engine c-engine cc -std=c99 -O2 first.c
  build floodweir-engine cpp-engine c++ -std=c++17 first.cpp
  build floodweir-engine-static c-engine-static cc first.c
  runs_shared c-engine floodweir-engine
  runs_shared cpp-engine floodweir-engine
  runs_static c-engine-static
  has_redis "$work/prefix/lib/libfloodweir.so"
  lacks_redis "$prefix/lib/libfloodweir-engine.so"
}

a_call_that_the_engine_lacks_does_not_compile() {
  printf '#include <floodweir.h>\nint main(void) { floodweir_rules_free(NULL); }\n' | tee absent.cpp >absent.c
  for source in absent.c absent.cpp; do
    build floodweir absent cc "$source"
    build floodweir-engine absent.o cc -c "$source" 2>errors && false
    grep -q 'floodweir_rules_free.*no rules and no Redis' errors
  done
}

the_archive_links_beside_another_rust_library() {
  echo '#[no_mangle] extern "C" fn other() -> usize { std::env::args().count() }' |
    rustc --crate-type staticlib -o libother.a -
  build floodweir-static two-libraries cc first.c -Wl,--undefined=other libother.a
  runs_static two-libraries
}

cmake_links_shared_and_static() {
  cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
  cmake --build cmake >/dev/null
  for language in c cpp; do
    runs_shared cmake/$language-shared
    runs_static cmake/$language-static
    runs_shared cmake/$language-engine-shared floodweir-engine
    runs_static cmake/$language-engine-static
  done
}

# Each program of the manual must print the `text` block that follows it.
the_manuals_examples_print_what_it_says() {
  awk '/^```(c|cpp)$/ { program = out = "manual" ++n "." substr($0, 4); next }
       /^```text$/ { out = program ".txt"; next }
       /^```yaml$/ { out = "rules.yml"; next }
       /^```/ { out = "" }
       out { print >out }' c.md cpp.md
  for program in manual*.c; do
    build floodweir "$program.run" cc -std=c11 "$program"
  done
  for program in manual*.cpp; do
    build floodweir "$program.run" c++ -std=c++17 "$program"
  done
  for program in manual*.run; do
    LD_LIBRARY_PATH=$prefix/lib "./$program" | diff "${program%.run}.txt" -
  done
}

the_command_is_installed() {
  "$prefix/bin/floodweir" check rules.yml >/dev/null
}

for test in both_libraries_export_the_header_and_nothing_else pkg_config_links_shared_and_static \
  the_engine_only_library_links_by_itself a_call_that_the_engine_lacks_does_not_compile \
  the_archive_links_beside_another_rust_library cmake_links_shared_and_static \
  the_manuals_examples_print_what_it_says the_command_is_installed; do
  $test
  echo "ok $test"
done
