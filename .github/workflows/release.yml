name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: macos-latest, name: macos-arm64 }
          - { os: windows-latest, name: windows-x86_64, extension: .exe }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup update stable && rustup default stable
      - run: cargo test --locked
      - run: cargo build --release --locked
      - name: Pack
        run: |
          directory=tapscope-$GITHUB_REF_NAME-${{ matrix.name }}
          binary=target/release/tapscope${{ matrix.extension }}
          mkdir -p "$directory/completions"
          cp -r "$binary" README.md CHANGELOG.md LICENSE docs assets/fonts/LICENSES.md assets/icon.png assets/tapscope.desktop "$directory"
          for shell in bash zsh fish powershell; do
            "$binary" completions $shell >"$directory/completions/tapscope.$shell"
          done
          tar czf "$directory.tar.gz" "$directory"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.name }}
          path: "*.tar.gz"

  publish:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./*.tar.gz --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md in the archive."
        env:
          GH_TOKEN: ${{ github.token }}
