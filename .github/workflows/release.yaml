# Tests, builds and packages each platform. For a version tag, it also drafts a release.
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
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  # tests/run installs Debian's packages, some of which Ubuntu lacks.
  test-linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    container:
      image: rust:1.100-bookworm
      # The tests need a reaper for orphaned processes, and mount small file systems.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # The upgrade test builds the previous release from the history.
          fetch-depth: 0
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - name: Run every test
        run: |
          unset RUSTUP_TOOLCHAIN
          git config --global --add safe.directory "$PWD"
          apt-get update -qq
          apt-get install -qq --yes python3-venv
          tests/run
      - name: Upgrade from the previous release
        run: |
          unset RUSTUP_TOOLCHAIN
          tests/upgrade/run target/debug/agent-bridge

  # The other suites use namespaces, seccomp and Debian's servers.
  test-macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-26, macos-26-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Run the unit tests
        run: cargo test --locked --workspace --lib

  package:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-26, macos-26-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      # The oldest version that the wheel supports.
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Compile against glibc 2.28
        if: runner.os == 'Linux'
        run: |
          cargo fetch --locked
          docker run --rm --user "$(id -u):$(id -g)" --workdir /source --volume "$PWD:/source" \
            --volume "$(rustc --print sysroot):/rust:ro" --volume "$HOME/.cargo:/cargo" \
            --env CARGO_HOME=/cargo "quay.io/pypa/manylinux_2_28_$(uname -m)" \
            bash -c 'PATH=/rust/bin:$PATH packaging/compile'
      - name: Compile
        if: runner.os == 'macOS'
        run: packaging/compile
      - run: packaging/build target/release
      - name: Check the oldest supported system
        run: compgen -G 'target/packages/*.whl' | grep -E 'manylinux_2_28|macosx_11_0'
      - run: tests/packages/run
      - uses: actions/upload-artifact@v7
        with:
          name: packages-${{ matrix.runner }}
          path: target/packages
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [test-linux, test-macos, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: packages
          pattern: packages-*
          merge-multiple: true
      - name: Check that the tag is the version of the packages
        run: ls packages/agent_bridge-"${GITHUB_REF_NAME#v}"-*.whl
      - name: Draft the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" packages/*
