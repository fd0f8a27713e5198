#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
start_server /usr/bin/python3 -B -m uvicorn --app-dir "$here" --host 127.0.0.1 --port "$port" --lifespan off --no-access-log app:app
get_pages "$port" 1
