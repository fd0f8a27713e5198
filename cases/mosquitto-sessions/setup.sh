#!/usr/bin/env bash
# Installs Debian 12's Mosquitto 2.0.
source "$(dirname "$0")/../common/install.sh"

install_apt mosquitto python3
