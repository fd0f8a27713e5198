#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
start_server /usr/bin/ruby "$here/server.rb" "$port"
get_pages "$port" 1
