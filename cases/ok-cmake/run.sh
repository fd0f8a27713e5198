#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$here/driver.py"
run_watched /usr/bin/cmake -S "$tmp" -B "$tmp/build" >"$tmp/out"
test -s "$tmp/build/Makefile"
