#!/usr/bin/env bash
# Builds a tile renderer on Debian's cairo that never destroys its gradients.
source "$(dirname "$0")/../common/install.sh"

install_apt libcairo2-dev
build_driver_on cairo "$here/driver.c"
