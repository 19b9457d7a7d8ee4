# shellcheck shell=bash disable=SC2034
# Usage: source platform.sh PLATFORM
# Sets the names that each tool has for a Linux platform of the jar.

platform=$1
arch=${platform##*-}
glibc=2.28
case $platform in
  linux-x86_64 | linux-aarch64) libc=gnu zig_target=$arch-linux-gnu.$glibc ;;
  linux-musl-x86_64 | linux-musl-aarch64) libc=musl zig_target=$arch-linux-musl ;;
  *)
    echo "'$platform' is not one of linux-x86_64, linux-aarch64, linux-musl-x86_64 and linux-musl-aarch64." >&2
    exit 2
    ;;
esac
rust_target=$arch-unknown-linux-$libc
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cross_dir=${CARGO_TARGET_DIR:-$root/target}/cross
export ZIG_TARGET=$zig_target ZIG_GLOBAL_CACHE_DIR=$cross_dir/zig ZIG_LOCAL_CACHE_DIR=$cross_dir/zig
