#!/usr/bin/env bash
# Builds a batch processor on Debian's libxml2 that frees each batch when it is full.
source "$(dirname "$0")/../common/install.sh"

install_apt libxml2-dev
build_driver_on libxml-2.0 "$here/driver.c"
