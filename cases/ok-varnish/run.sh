#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
cat >"$tmp/default.vcl" <<END
vcl 4.1;
backend origin { .path = "$tmp/origin.sock"; }
sub vcl_backend_response { set beresp.ttl = 1h; }
END
# The default hash keeps the entries of evicted objects for minutes, so a short run could not show the bound.
start_server /usr/sbin/varnishd -F -j none -T none -n "$tmp/state" -P "$tmp/pid" -a "127.0.0.1:$port" -f "$tmp/default.vcl" \
    -s malloc,8m -h classic -p thread_pool_min=10 -p vsl_space=1m
await_server listens "$port"
generate "$here/driver.py" "$port"
stop_server
