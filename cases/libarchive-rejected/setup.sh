#!/usr/bin/env bash
# Builds an upload checker on Debian's libarchive that keeps its reader when it rejects an archive.
source "$(dirname "$0")/../common/install.sh"

install_apt libarchive-dev
build_driver_on libarchive "$here/driver.c"
