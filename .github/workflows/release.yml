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
        os: [ubuntu-24.04, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
      - if: runner.os == 'Linux'
        run: make jni-linux
      - if: runner.os != 'Linux'
        run: scripts/build-jni release
      - uses: actions/upload-artifact@v4
        with:
          name: library-${{ matrix.os }}
          path: target/natives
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
      - uses: actions/upload-artifact@v4
        with:
          name: libraries
          path: target/natives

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
            sh -c 'apk add bash openjdk17-jdk && scripts/try-jar target/jars/floodweir-[0-9]*[0-9].jar'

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
