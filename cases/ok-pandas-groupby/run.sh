#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$common/sales.py" 300000
run_watched "$work/venv/bin/python" -B "$here/job.py" "$tmp/rows.csv" >"$tmp/out"
test -s "$tmp/out"
