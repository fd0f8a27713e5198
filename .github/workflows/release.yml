name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: Build the packages
    # The programs need a glibc as new as the one that they are built with.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup toolchain install stable --profile minimal --target x86_64-pc-windows-gnu
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends dpkg-dev gcc-mingw-w64-x86-64 zip
      - run: packaging/build
      - name: Check that the tag is the program's version
        if: github.ref_type == 'tag'
        run: test "$(target/release/unbury --version)" = "unbury ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/packages
          if-no-files-found: error

  check:
    name: Install each, and find a leak
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal --target x86_64-pc-windows-gnu
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: packages
      - run: .ci/packages packages

  publish:
    name: Draft the release
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: packages
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --draft --generate-notes packages/*
        env:
          GH_TOKEN: ${{ github.token }}
