#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
export PYTHONDONTWRITEBYTECODE=1
start_server /usr/bin/gunicorn --chdir "$here" -w 2 -b "127.0.0.1:$port" app:app
get_pages "$port" 1
