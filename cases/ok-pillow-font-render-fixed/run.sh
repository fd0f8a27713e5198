#!/usr/bin/env bash
exec "$(dirname "$0")/../pillow-font-render/run.sh" "$@"
