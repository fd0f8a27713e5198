#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$common/sales.py" 1200000
run_watched /usr/bin/gawk -F, -f "$here/report.awk" "$tmp/rows.csv" >"$tmp/out"
grep -q '^rows' "$tmp/out"
