#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$common/sales.py" 60000
run_watched /usr/bin/xz -6 "$tmp/rows.csv"
test -s "$tmp/rows.csv.xz"
