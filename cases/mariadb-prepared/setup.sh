#!/usr/bin/env bash
# Installs Debian 12's MariaDB 10.11 and sysbench, and creates four small tables.
source "$(dirname "$0")/../common/install.sh"

install_apt mariadb-server sysbench

if [[ ! -e "$work/ready" ]]; then
    rm -rf "$work/data"
    options=(--no-defaults --datadir="$work/data" --user="$(id -un)" --innodb-log-file-size=16M)
    mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve \
        --auth-root-authentication-method=normal >"$work/install.log" 2>&1
    /usr/sbin/mariadbd "${options[@]}" --bootstrap <"$here/tables.sql" >>"$work/install.log" 2>&1
    touch "$work/ready"
fi
