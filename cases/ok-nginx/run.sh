#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
write_pages
cat >"$tmp/nginx.conf" <<END
daemon off; worker_processes 2; pid $tmp/pid; error_log stderr;
events { }
http {
    access_log off; gzip on; open_file_cache max=1000 inactive=60s;
    client_body_temp_path $tmp/a; proxy_temp_path $tmp/b; fastcgi_temp_path $tmp/c; uwsgi_temp_path $tmp/d; scgi_temp_path $tmp/e;
    server { listen 127.0.0.1:$port; root $tmp/www; }
}
END
start_server /usr/sbin/nginx -e stderr -p "$tmp" -c "$tmp/nginx.conf"
get_pages "$port" 3
