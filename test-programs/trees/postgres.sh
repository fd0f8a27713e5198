#!/bin/sh
# Twenty clients at once, and then a hundred connections of one transaction each.
# shellcheck source=test-programs/trees/common.sh
. "$(dirname "$0")/common.sh"
for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done
user="env"
if [ "$(id -u)" = 0 ]; then
  chmod 777 .
  user="setpriv --reuid nobody --regid nogroup --clear-groups"
fi
export PGHOST="$PWD" PGPORT=5432 PGUSER=owner PGDATABASE=postgres
[ -d data ] || $user initdb --no-sync --auth=trust --username=owner --locale=C data >/dev/null
stop_at_exit QUIT data/postmaster.pid
# shellcheck disable=SC2086
"$@" $user postgres -D data -k "$PWD" -c listen_addresses= -c fsync=off -c logging_collector=on &
await pg_isready
pgbench --initialize --quiet 2>/dev/null
pgbench --client=20 --transactions=20 2>/dev/null | grep 'actually processed'
pgbench --client=2 --transactions=50 --connect 2>/dev/null | grep 'actually processed'
kill -INT "$(head -1 data/postmaster.pid)"
wait $!
grep -h -e PANIC -e 'terminated by' data/log/* || true
