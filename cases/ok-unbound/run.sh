#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
cat >"$tmp/shop.zone" <<END
shop.example. 3600 IN SOA ns.shop.example. admin.shop.example. 1 3600 600 86400 3600
shop.example. 3600 IN NS ns.shop.example.
ns.shop.example. 3600 IN A 127.0.0.1
*.shop.example. 3600 IN A 127.0.0.1
END
# The resolver fills its caches from a zone file, refuses every other name, and can send only from loopback.
cat >"$tmp/unbound.conf" <<END
server:
    interface: 127.0.0.1@$port
    outgoing-interface: 127.0.0.1
    do-ip6: no
    username: ""
    chroot: ""
    directory: "$tmp"
    pidfile: "$tmp/pid"
    use-syslog: no
    verbosity: 0
    module-config: "iterator"
    msg-cache-size: 2m
    rrset-cache-size: 2m
    local-zone: "." refuse
    local-zone: "shop.example." transparent
auth-zone:
    name: "shop.example."
    zonefile: "$tmp/shop.zone"
    for-downstream: no
    for-upstream: yes
    fallback-enabled: no
END
start_server /usr/sbin/unbound -d -c "$tmp/unbound.conf"
await_server listens "$port"
generate "$here/driver.py" "$port"
stop_server
