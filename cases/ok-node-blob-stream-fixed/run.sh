#!/usr/bin/env bash
exec "$(dirname "$0")/../node-blob-stream/run.sh" "$@"
