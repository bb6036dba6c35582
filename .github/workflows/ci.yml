# SPDX-License-Identifier: GPL-2.0
# Runs the targets of .ci/run side by side, but for lint-workflow, which checks this file. Each
# installs what it needs, with Debian's names, and traces the kernel. So each runs as root, in a
# privileged container of Debian that sees the machine's own process ids.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-extended, lint, test-guest, test-arm64, test-newest]
    container:
      image: debian:12
      options: --privileged --pid=host
    steps:
      - name: Install git and make
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Run the target
        env:
          TARGET: ${{ matrix.target }}
        run: |
          git config --global --add safe.directory "$PWD"
          make "$TARGET"
