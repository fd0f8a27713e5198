#!/usr/bin/env bash
exec "$(dirname "$0")/../duckdb-prepared/run.sh" "$@"
