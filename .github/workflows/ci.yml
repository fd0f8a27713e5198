name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    name: Linux, and Windows under Wine
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal --component clippy,rustfmt --target x86_64-pc-windows-gnu
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      # The tests attach to processes that are not their children, and make namespaces.
      - run: sudo sysctl kernel.yama.ptrace_scope=0 kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  arm:
    name: Linux on Arm
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal --component clippy
      - run: bash .ci/install
      - run: sudo sysctl kernel.yama.ptrace_scope=0 kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: cargo test --locked --workspace --lib
      - name: Test all that depends on the processor
        run: >-
          cargo test --locked --workspace --test cli --
          allocators:: attaching:: family:: faults:: findings:: growth:: honesty:: pools:: resources:: sampling:: traps::

  windows:
    name: Windows with MSVC
    runs-on: windows-2022
    timeout-minutes: 60
    defaults:
      run:
        shell: cmd
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal --component clippy --target i686-pc-windows-msvc
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - name: Test, with Microsoft's compiler on PATH
        run: |
          for /f "usebackq delims=" %%p in (`"%ProgramFiles(x86)%\Microsoft Visual Studio\Installer\vswhere.exe" -latest -property installationPath`) do set "STUDIO=%%p"
          call "%STUDIO%\VC\Auxiliary\Build\vcvars64.bat"
          cargo test --locked --workspace --no-fail-fast || exit /b
          cargo test --locked --workspace --test windows
