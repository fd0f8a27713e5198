#!/usr/bin/env bash
exec "$(dirname "$0")/../rust-lru-clear/run.sh" "$@"
