#!/usr/bin/env bash
# Builds unbury and a program that loses ten ints, and runs one on the other.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --locked --release
g++ -O2 -g -fomit-frame-pointer examples/ten_ints.cpp -o target/ten_ints
target/release/unbury run -o target/ten_ints.unbury -- target/ten_ints
