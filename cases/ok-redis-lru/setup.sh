#!/usr/bin/env bash
# Installs Debian 12's Redis 7.0.
source "$(dirname "$0")/../common/install.sh"

install_apt redis-server redis-tools python3
