#!/bin/sh
# Four workers, which drop root's privileges, serve 200 requests with a reload halfway. DAEMON is on or off.
# shellcheck source=test-programs/trees/common.sh
. "$(dirname "$0")/common.sh"
cp "$(dirname "$0")/nginx.conf" .
stop_at_exit TERM nginx.pid
"$@" /usr/sbin/nginx -p "$PWD" -c nginx.conf -e error.log -g "daemon $DAEMON;" &
await test -s nginx.pid
requests() {
  curl -sS --noproxy '*' --unix-socket socket -H 'Connection: close' 'http://localhost/[1-100]' | uniq -c
}
requests
kill -HUP "$(cat nginx.pid)"
requests
kill -QUIT "$(cat nginx.pid)"
wait $!
# A daemon is no child of this shell, and removes these last.
await test ! -e nginx.pid -a ! -e socket
grep -e alert -e emerg error.log || true
