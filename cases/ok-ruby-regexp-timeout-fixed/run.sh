#!/usr/bin/env bash
exec "$(dirname "$0")/../ruby-regexp-timeout/run.sh" "$@"
