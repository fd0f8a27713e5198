#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$here/driver.py"
run_watched /usr/bin/clang++ -std=c++17 -O2 -c "$tmp/big.cpp" -o "$tmp/big.o"
test -s "$tmp/big.o"
