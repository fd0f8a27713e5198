#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
write_pages
cat >"$tmp/lighttpd.conf" <<END
server.document-root = "$tmp/www"
server.bind = "127.0.0.1"
server.port = $port
server.modules = ("mod_accesslog")
accesslog.filename = "$tmp/access.log"
END
start_server /usr/sbin/lighttpd -D -f "$tmp/lighttpd.conf"
get_pages "$port" 3
