name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # The device rig needs Debian's adbd, and privileges to create namespaces and mounts.
      image: rust:1.100-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup component add clippy rustfmt
      - run: cargo install --locked cargo-deny
      # The public datasets cannot be redistributed, so their tests are reported as ignored.
      - run: .ci/run --without-datasets
      - run: cargo deny --locked check advisories
