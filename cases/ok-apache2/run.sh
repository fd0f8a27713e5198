#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

port=$(free_port)
write_pages
modules=/usr/lib/apache2/modules
cat >"$tmp/httpd.conf" <<END
LoadModule mpm_event_module $modules/mod_mpm_event.so
LoadModule authz_core_module $modules/mod_authz_core.so
LoadModule deflate_module $modules/mod_deflate.so
ServerName localhost
Listen 127.0.0.1:$port
User nobody
Group nogroup
PidFile $tmp/pid
ErrorLog $tmp/server.log
CustomLog $tmp/access.log "%h %t %r %>s %b"
DocumentRoot $tmp/www
SetOutputFilter DEFLATE
StartServers 2
ServerLimit 2
ThreadsPerChild 16
MaxRequestWorkers 32
MinSpareThreads 4
END
start_server /usr/sbin/apache2 -d "$tmp" -f "$tmp/httpd.conf" -D FOREGROUND
get_pages "$port" 3
