#!/usr/bin/env bash
# Usage: install.sh BUILT PREFIX [floodweir-engine]
# Installs the C library that cargo left in BUILT, its headers and its packages. No file names PREFIX, so it can move.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
include=$here/../../include
built=$1
prefix=$2
name=${3:-floodweir}
lib=$prefix/lib
version=$(sed -n 's/^#define FLOODWEIR_VERSION "\(.*\)"$/\1/p' "$include/floodweir.h")
major=${version%%.*}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Usage: exported NM_ARGUMENT...
exported() { "${NM:-nm}" "$@" | grep -o 'floodweir_[a-z_]*$' | sort -u; }

# Cargo's archive exposes all of Rust's runtime, which clashes with a host's other Rust libraries.
# Linking it into one object lets every symbol but the API become local.
seal_archive() {
  local roots
  mapfile -t roots < <(sed 's/^/--undefined=/' "$scratch/exported")
  # Sections stay apart, so that a program's link can drop each one that it does not use.
  "${LD:-ld}" --relocatable --unique --gc-sections --force-group-allocation "${roots[@]}" "$1" -o "$scratch/floodweir.o"
  # Stripping also drops the imports of the collected code. Weak ones have become strong, and would fail a host's link.
  "${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='floodweir_*' --remove-section='.llvm*' --strip-unneeded \
    "$scratch/floodweir.o"
  "${AR:-ar}" crsD "$2" "$scratch/floodweir.o"
}

# The attribute refuses only a call that is compiled, so the C++ header's unused wrappers pass.
engine_only_header() {
  cat <<'END'
// Makes a call to a function that libfloodweir-engine lacks a compile error.
#if !defined(FLOODWEIR_ABSENT) && defined(__has_attribute)
#if __has_attribute(error)
#define FLOODWEIR_ABSENT(name) \
    __typeof__(name) name __attribute__((error("floodweir-engine has no rules and no Redis: link floodweir instead")))
END
  grep -v '^ *//' "$include/floodweir.h" | grep -o 'floodweir_[a-z_]*(' | tr -d '(' | sort -u |
    comm -23 - "$scratch/exported" | sed 's/.*/FLOODWEIR_ABSENT(&);/'
  printf '#endif\n#endif\n'
}

if [ "$(uname)" = Darwin ]; then
  link=lib$name.dylib soname=lib$name.$major.dylib shared=lib$name.$version.dylib
  system_libs='-liconv -Wl,-framework,Security -Wl,-framework,CoreFoundation' drop_unused=-Wl,-dead_strip
  exported -gU "$built/libfloodweir_c.dylib" >"$scratch/exported"
  cp "$built/libfloodweir_c.a" "$scratch/lib$name.a"
else
  link=lib$name.so soname=lib$name.so.$major shared=lib$name.so.$version
  system_libs='-lpthread -ldl -lm' drop_unused=-Wl,--gc-sections
  exported --dynamic --defined-only "$built/libfloodweir_c.so" >"$scratch/exported"
  seal_archive "$built/libfloodweir_c.a" "$scratch/lib$name.a"
fi

install -d "$prefix/include/floodweir" "$lib/pkgconfig" "$lib/cmake/floodweir" "$prefix/share/doc/$name"
install -m 644 "$include"/floodweir.h* "$prefix/include"
install -m 644 "$include"/floodweir/*.hpp "$prefix/include/floodweir"
install -m 644 "$scratch/lib$name.a" "$lib"
install -m 755 "$built/libfloodweir_c.${link##*.}" "$lib/$shared"
ln -sf "$shared" "$lib/$soname"
ln -sf "$soname" "$lib/$link"

if [ "$name" = floodweir ]; then
  cflags='' crates=(floodweir-c floodweir-cli)
else
  cflags=-DFLOODWEIR_ENGINE_ONLY crates=(floodweir-c --no-default-features)
  engine_only_header >"$scratch/engine_only.h"
  install -m 644 "$scratch/engine_only.h" "$prefix/include/floodweir"
fi

for template in "$here"/floodweir*; do
  sed "s/@NAME@/$name/; s/@VERSION@/$version/; s/@MAJOR@/$major/; s/@SONAME_END@/${soname#lib"$name"}/
    s/@CFLAGS@/$cflags/; s/@DROP_UNUSED@/$drop_unused/; s/@SYSTEM_LIBS@/$system_libs/" "$template" >"$scratch/${template##*/}"
done
install -m 644 "$scratch/floodweir.pc" "$lib/pkgconfig/$name.pc"
install -m 644 "$scratch/floodweir-static.pc" "$lib/pkgconfig/$name-static.pc"
install -m 644 "$scratch"/*.cmake "$lib/cmake/floodweir"

install -m 644 "$here"/../../LICENSE-* "$prefix/share/doc/$name"
"$here/../../scripts/notices" "${crates[@]}" >"$prefix/share/doc/$name/THIRD-PARTY.txt"
