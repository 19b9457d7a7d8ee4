# Builds the JNI library on every platform, packs all of them into one jar, and runs that jar on each.
# A version tag also drafts a release with the jars.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CARGO_PROFILE_RELEASE_STRIP: symbols
  MACOSX_DEPLOYMENT_TARGET: "11.0"

jobs:
  library:
    strategy:
      matrix:
        include:
          # The manylinux images have glibc 2.28, so the library loads on any distribution since.
          - {platform: linux-x86_64, os: ubuntu-24.04, image: quay.io/pypa/manylinux_2_28_x86_64}
          - {platform: linux-aarch64, os: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64}
          - {platform: linux-musl-x86_64, os: ubuntu-24.04, image: "rust:alpine"}
          - {platform: linux-musl-aarch64, os: ubuntu-24.04-arm, image: "rust:alpine"}
          - {platform: macos-x86_64, os: macos-15-intel}
          - {platform: macos-aarch64, os: macos-15}
          - {platform: windows-x86_64, os: windows-2025}
    runs-on: ${{ matrix.os }}
    env:
      IMAGE: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build on the runner
        if: ${{ !matrix.image }}
        run: scripts/build-jni release
      - name: Build on an old glibc, with the runner's toolchain
        if: contains(matrix.image, 'manylinux')
        run: |
          docker run --rm -v "$PWD:/src" -v "$(rustc --print sysroot):/rust:ro" -e CARGO_PROFILE_RELEASE_STRIP \
            "$IMAGE" sh -c 'PATH=/rust/bin:$PATH /src/scripts/build-jni release'
      - name: Build on musl
        if: contains(matrix.image, 'alpine')
        run: |
          docker run --rm -v "$PWD:/src" -e CARGO_PROFILE_RELEASE_STRIP \
            "$IMAGE" sh -c 'apk add bash musl-dev && /src/scripts/build-jni release'
      - uses: actions/upload-artifact@v4
        with:
          name: library-${{ matrix.platform }}
          # The wildcard keeps the platform's folder in the artifact.
          path: target/natives/*${{ matrix.platform }}/*
          if-no-files-found: error

  jars:
    needs: library
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: 17
      - uses: actions/download-artifact@v5
        with:
          pattern: library-*
          path: target/natives
          merge-multiple: true
      - name: Pack
        run: |
          make release-jars
          if [ "$GITHUB_REF_TYPE" = tag ]; then
            ls "target/jars/floodweir-${GITHUB_REF_NAME#v}.jar"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: jars
          path: target/jars
          if-no-files-found: error

  try:
    needs: jars
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-24.04}
          - {os: ubuntu-24.04-arm}
          - {os: ubuntu-24.04, musl: true}
          - {os: ubuntu-24.04-arm, musl: true}
          - {os: macos-15-intel}
          - {os: macos-15}
          - {os: windows-2025}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: jars
          path: target/jars
      - uses: actions/setup-java@v5
        if: ${{ !matrix.musl }}
        with:
          distribution: temurin
          java-version: 17
      - if: ${{ !matrix.musl }}
        run: scripts/try-jar target/jars/floodweir-[0-9]*[0-9].jar
      - if: ${{ matrix.musl }}
        run: |
          docker run --rm -v "$PWD:/src" -w /src alpine:3.22 \
            sh -c 'apk add bash libgcc openjdk17-jdk && scripts/try-jar target/jars/floodweir-[0-9]*[0-9].jar'

  draft:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: jars
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --repo "$GITHUB_REPOSITORY" ./*.jar ./*.pom
        env:
          GH_TOKEN: ${{ github.token }}
