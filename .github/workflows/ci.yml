name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The runner has no GPU: nvcc compiles every kernel, and the simulator runs it.
  lint-and-test:
    runs-on: ubuntu-24.04
    # Ubuntu 22.04 has version 14 of clang-format and clang-tidy, which the linters are set up for.
    container:
      image: nvidia/cuda:13.0.1-devel-ubuntu22.04
      volumes: ["/usr/local/lib/android:/unused/android", "/usr/share/dotnet:/unused/dotnet"]
    timeout-minutes: 90
    env:
      CCACHE_DIR: /ccache
      CCACHE_MAXSIZE: 2G
    steps:
      - name: Make room for PyTorch, by removing the runner's Android and .NET kits
        run: rm -rf /unused/android/* /unused/dotnet/*
      - name: Install git, which the linters ask for the list of files
        run: |
          apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git make
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: .ci/run
