#!/usr/bin/env bash
# Installs Apache's server, without its system configuration.
source "$(dirname "$0")/../common/install.sh"

install_apt apache2-bin python3
