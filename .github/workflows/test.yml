name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"
  CARGO_INCREMENTAL: "0"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # .ci/run calls apt-get without sudo for what is missing, so nothing may be.
      - name: Install the programs that the tests use
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq shellcheck tmux curl openssl sqlite3 git-lfs git-crypt pgbouncer vim-tiny iproute2 procps python3-venv
          command -v javac || sudo apt-get install -y -qq default-jdk-headless
          # Ubuntu's chromium is a snap, and the runner has Chrome.
          sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
          # conda installs llama.cpp, Gitea and Temporal.
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - name: Allow user namespaces, for the outside agents' tests and Chrome's sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install GNU's stat and sed, which the tests use
        run: |
          brew install coreutils gnu-sed
          for package in coreutils gnu-sed; do
            echo "$(brew --prefix "$package")/libexec/gnubin" >>"$GITHUB_PATH"
          done
      - id: build
        run: cargo build --locked
      # Each of these runs even if an earlier one fails, so that one run shows all that is wrong.
      - name: Test the tools and the sandbox
        run: cargo test --locked --no-fail-fast --package muster-tools
      - name: Run the tests that need only Rust
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: cargo test --locked --no-fail-fast
      - name: Test an archive
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: |
          archive=$(scripts/release-archive target/debug/muster)
          scripts/archive-test "$archive"
