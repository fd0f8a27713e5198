#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$here/driver.py"
run_watched /usr/bin/gcc -O2 -g -c "$tmp/big.c" -o "$tmp/big.o"
test -s "$tmp/big.o"
