# A tag makes a release. A run by hand builds and packages, and publishes nothing. See release/README.md.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release-${{ github.ref }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - if: github.event_name == 'push'
        run: release/check-tag "$GITHUB_REF_NAME"

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm}
          - {platform: darwin-amd64, runner: macos-15-intel}
          - {platform: darwin-arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - if: runner.os == 'Linux'
        run: sudo apt-get update -qq && sudo apt-get install -y -qq musl-tools
      - run: release/build ${{ matrix.platform }}
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: target/publish/bin/${{ matrix.platform }}/tenure
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write # the release
      packages: write # the image and the chart
      id-token: write # signatures without a key
    defaults:
      run:
        # A login shell has the programs of release/tools.yaml.
        shell: bash -leo pipefail {0}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {environment-file: release/tools.yaml}
      - uses: actions/download-artifact@v7
        with: {pattern: "{linux,darwin}-*", path: target/publish/bin}
      - run: release/package
      - uses: actions/upload-artifact@v6
        with: {name: assets, path: target/publish/assets, overwrite: true}
      - if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        # Buildah, Helm and cosign all read Docker's login.
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          release/publish
