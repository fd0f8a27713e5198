#!/usr/bin/env bash
source "$(dirname "$0")/../common/mariadb.sh"

run_mariadb "$common/oltp.lua"
