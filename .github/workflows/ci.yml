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
      # The tests attach to processes that are not their children.
      - run: sudo sysctl kernel.yama.ptrace_scope=0
      - run: .ci/run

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
          cargo test --locked --workspace --no-fail-fast
