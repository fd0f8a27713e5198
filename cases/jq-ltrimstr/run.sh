#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$here/feed.py" | run_watched "$work/env/bin/jq" -c -f "$here/driver.jq" >/dev/null
test -e "$tmp/done"
