#!/usr/bin/env bash
exec "$(dirname "$0")/../jq-ltrimstr/run.sh" "$@"
