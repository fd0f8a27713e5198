#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
cat >"$tmp/mosquitto.conf" <<END
listener $port 127.0.0.1
allow_anonymous true
set_tcp_nodelay true
user $(id -un)
log_type error
END
start_server /usr/sbin/mosquitto -c "$tmp/mosquitto.conf"
await_server listens "$port"
generate "$here/driver.py" "$port"
stop_server
