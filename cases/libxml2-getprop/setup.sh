#!/usr/bin/env bash
# Builds a feed reader on Debian's libxml2 that never frees what xmlGetProp returns.
source "$(dirname "$0")/../common/install.sh"

install_apt libxml2-dev
build_driver_on libxml-2.0 "$here/driver.c"
