#!/usr/bin/env bash
# Installs ghostscript.
source "$(dirname "$0")/../common/install.sh"

install_apt ghostscript
