#!/usr/bin/env bash
exec "$(dirname "$0")/../pandas-read-csv/run.sh" "$@"
