#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$here/driver.py"
run_watched /usr/bin/dot -Tsvg "$tmp/graph.dot" -o "$tmp/out.svg"
test -s "$tmp/out.svg"
