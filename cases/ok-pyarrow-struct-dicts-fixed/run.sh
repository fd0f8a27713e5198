#!/usr/bin/env bash
exec "$(dirname "$0")/../pyarrow-struct-dicts/run.sh" "$@"
