#!/usr/bin/env bash
source "$(dirname "$0")/../common/postgres.sh"

start_postgres /usr/lib/postgresql/15/bin
"$bin/pgbench" --initialize --quiet 2>/dev/null
run_pgbench 300 250 --client=4 --protocol=prepared
stop_postgres
