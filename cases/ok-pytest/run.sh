#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

cp "$here/test_suite.py" "$tmp"
run_watched /usr/bin/python3 -B -m pytest -q -p no:cacheprovider --rootdir "$tmp" --basetemp "$tmp/base" "$tmp/test_suite.py" >"$tmp/out"
grep -q passed "$tmp/out"
