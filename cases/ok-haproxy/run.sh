#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
cat >"$tmp/haproxy.cfg" <<END
global
    maxconn 200
    nbthread 2
defaults
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s
frontend front
    bind 127.0.0.1:$port
    stick-table type string len 40 size 10k expire 60s store http_req_rate(10s)
    http-request track-sc0 path
    default_backend back
backend back
    server one unix@$tmp/origin.sock
frontend origin
    bind unix@$tmp/origin.sock
    http-request return status 200 content-type text/plain lf-string "page %[path]"
END
start_server /usr/sbin/haproxy -db -f "$tmp/haproxy.cfg"
get_pages "$port" 3
