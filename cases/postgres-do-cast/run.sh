#!/usr/bin/env bash
source "$(dirname "$0")/../common/postgres.sh"

start_postgres "$work/env/bin"
"$bin/psql" --no-psqlrc --quiet --set=ON_ERROR_STOP=1 --file="$here/tables.sql"
run_pgbench 300 500 --client=2 --file="$here/driver.sql"
stop_postgres
