#!/usr/bin/env bash
# Usage: tests/release.sh NATIVES
# Rehearses `make release` on a clone of the last commit, with a reserved address and a throw-away key. Nothing is uploaded.
set -euo pipefail
natives=$(cd "$1" && pwd)
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/need" gpg
work=$(mktemp -d)
export GNUPGHOME=$work/keys CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
unset GPG_KEY
mkdir -m 700 "$GNUPGHOME"
trap 'gpgconf --kill all; rm -rf "$work"' EXIT

git clone --quiet "$root" "$work/clone"
cd "$work/clone"
mkdir target
ln -s "$root/target/tools" target/tools

fail() {
  echo "The rehearsal failed: $1" >&2
  exit 1
}
set_repository() {
  sed -i "s|^repository = .*|repository = \"$1\"|" Cargo.toml
  git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit --quiet --all --allow-empty -m 'Set it'
}
refuses() {
  local output
  if output=$(make release NATIVES="$natives" 2>&1) || [[ $output != *"Cannot release"*"$1"* ]]; then
    fail "no refusal with '$1' in: $output"
  fi
}

set_repository ''
refuses "'repository' in Cargo.toml"
address=https://example.invalid/floodweir
set_repository $address
refuses 'no secret key'
gpg --quiet --batch --passphrase '' --quick-generate-key test@example.invalid ed25519 sign 1d
touch stray
refuses 'not committed'
rm stray
make release NATIVES="$natives"

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
for crate in floodweir{,-redis,-rules,-cli}-"$version"; do
  tar -xzOf "$CARGO_TARGET_DIR/package/$crate.crate" "$crate/Cargo.toml" | grep -x "repository = \"$address\"" >/dev/null ||
    fail "$crate has no repository"
done

mkdir "$work/bundle"
cd "$work/bundle"
jar --extract --file "$work/clone/target/publish/floodweir-$version-bundle.zip"
for artifact in floodweir floodweir-spring-boot-starter; do
  base=io/floodweir/$artifact/$version/$artifact-$version
  for file in "$base"{.pom,.jar,-sources.jar,-javadoc.jar}; do
    gpg --verify "$file.asc" "$file" 2>/dev/null || fail "$file has no good signature"
    for sum in md5 sha1; do
      echo "$(<"$file.$sum")  $file" | "${sum}sum" --check --quiet
    done
  done
  for text in '<name>Floodweir' '<description>' '<license>' '<developer>' "<url>$address</url>" "<connection>scm:git:$address<"; do
    grep -qF "$text" "$base.pom" || fail "$base.pom has no $text"
  done
  ! grep -E "\\$\\{|<parent>|$address/" "$base.pom" || fail "$base.pom is not complete by itself"
  [ "$(jar --list --file "$base.jar" | grep -c '^META-INF/LICENSE-')" = 2 ] || fail "$base.jar lacks a licence"
done
echo 'The rehearsal passed.'
