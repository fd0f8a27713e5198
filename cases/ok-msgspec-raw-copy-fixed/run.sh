#!/usr/bin/env bash
exec "$(dirname "$0")/../msgspec-raw-copy/run.sh" "$@"
