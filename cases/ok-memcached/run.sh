#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

start_server /usr/bin/memcached --user="$(id -un)" --unix-socket="$tmp/socket" --memory-limit=32 --threads=2
await_server test -S "$tmp/socket"
generate "$here/driver.py"
stop_server
