#!/usr/bin/env bash
# Usage: install.sh BUILT PREFIX
# Installs the C library that cargo left in BUILT, its headers and its packages. No file names PREFIX, so it can move.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
include=$here/../../include
built=$1
prefix=$2
lib=$prefix/lib
version=$(sed -n 's/^#define FLOODWEIR_VERSION "\(.*\)"$/\1/p' "$include/floodweir.h")
major=${version%%.*}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Cargo's archive exposes all of Rust's runtime, which clashes with a host's other Rust libraries.
# Linking it into one object lets every symbol but the API become local.
seal_archive() {
  local roots
  mapfile -t roots < <(grep -o 'floodweir_[a-z_]*(' "$include/floodweir.h" | sed 's/^/--undefined=/; s/($//')
  "${LD:-ld}" --relocatable --gc-sections --force-group-allocation "${roots[@]}" "$1" -o "$scratch/floodweir.o"
  # Stripping also drops the imports of the collected code. Weak ones have become strong, and would fail a host's link.
  "${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='floodweir_*' --remove-section='.llvm*' --strip-unneeded \
    "$scratch/floodweir.o"
  "${AR:-ar}" crsD "$2" "$scratch/floodweir.o"
}

if [ "$(uname)" = Darwin ]; then
  link=libfloodweir.dylib soname=libfloodweir.$major.dylib shared=libfloodweir.$version.dylib
  system_libs='-liconv -Wl,-framework,Security -Wl,-framework,CoreFoundation'
  cp "$built/libfloodweir_c.a" "$scratch/libfloodweir.a"
else
  link=libfloodweir.so soname=libfloodweir.so.$major shared=libfloodweir.so.$version
  system_libs='-lpthread -ldl -lm'
  seal_archive "$built/libfloodweir_c.a" "$scratch/libfloodweir.a"
fi

install -d "$prefix/include/floodweir" "$lib/pkgconfig" "$lib/cmake/floodweir"
install -m 644 "$include"/floodweir.h* "$prefix/include"
install -m 644 "$include"/floodweir/*.hpp "$prefix/include/floodweir"
install -m 644 "$scratch/libfloodweir.a" "$lib"
install -m 755 "$built/libfloodweir_c.${link##*.}" "$lib/$shared"
ln -sf "$shared" "$lib/$soname"
ln -sf "$soname" "$lib/$link"

for template in "$here"/floodweir*; do
  sed "s/@VERSION@/$version/; s/@MAJOR@/$major/; s/@SHARED@/$shared/; s/@SONAME@/$soname/; s/@SYSTEM_LIBS@/$system_libs/" \
    "$template" >"$scratch/${template##*/}"
done
install -m 644 "$scratch"/*.pc "$lib/pkgconfig"
install -m 644 "$scratch"/*.cmake "$lib/cmake/floodweir"

install -d "$prefix/share/doc/floodweir"
install -m 644 "$here"/../../LICENSE-* "$prefix/share/doc/floodweir"
"$here/../../scripts/notices" floodweir-c floodweir-cli >"$prefix/share/doc/floodweir/THIRD-PARTY.txt"
