#!/usr/bin/env bash
exec "$(dirname "$0")/../php-xpath-callback/run.sh" "$@"
