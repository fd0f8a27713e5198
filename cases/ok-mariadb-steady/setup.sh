#!/usr/bin/env bash
exec "$(dirname "$0")/../mariadb-prepared/setup.sh" "$@"
