#!/usr/bin/env bash
# Installs lighttpd.
source "$(dirname "$0")/../common/install.sh"

install_apt lighttpd python3
