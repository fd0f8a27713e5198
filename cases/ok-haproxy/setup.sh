#!/usr/bin/env bash
# Installs haproxy.
source "$(dirname "$0")/../common/install.sh"

install_apt haproxy python3
