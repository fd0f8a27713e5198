#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
start_server /usr/bin/java -Xmx64m -Dsun.net.httpserver.nodelay=true -cp "$work" Server "$port"
get_pages "$port" 2
