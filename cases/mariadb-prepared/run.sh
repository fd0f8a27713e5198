#!/usr/bin/env bash
source "$(dirname "$0")/../common/mariadb.sh"

run_mariadb "$here/driver.lua"
