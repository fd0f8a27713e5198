#!/usr/bin/env bash
# Installs varnish.
source "$(dirname "$0")/../common/install.sh"

install_apt varnish python3
