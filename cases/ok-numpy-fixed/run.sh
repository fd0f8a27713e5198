#!/usr/bin/env bash
exec "$(dirname "$0")/../numpy-eye/run.sh" "$@"
