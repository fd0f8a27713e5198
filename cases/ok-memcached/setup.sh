#!/usr/bin/env bash
# Installs memcached.
source "$(dirname "$0")/../common/install.sh"

install_apt memcached python3
