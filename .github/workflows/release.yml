# Builds the wheel for manylinux_2_28 and the source distribution, tests the wheel on a system without HDF5, and
# attaches both to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: quay.io/pypa/manylinux_2_28_x86_64
    steps:
      - uses: actions/checkout@v5
      - name: Install Rust, and choose the oldest Python
        run: |
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          printf '%s\n' "$HOME/.cargo/bin" /opt/python/cp310-cp310/bin >>"$GITHUB_PATH"
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ./quickstart wheel --compatibility manylinux_2_28
      - name: Check that the wheel is below 30 MB
        run: test "$(stat --format %s target/wheels/*.whl)" -lt 30000000
      - uses: actions/upload-artifact@v4
        with:
          name: distributions
          path: target/wheels
          if-no-files-found: error

  test:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.10", "3.x"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: distributions
          path: distributions
      - run: pip install uv
      - run: HALOGRID_WHEEL=$(echo distributions/*.whl) apps/python/check

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: distributions
          path: distributions
      - run: gh release create "$GITHUB_REF_NAME" distributions/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
