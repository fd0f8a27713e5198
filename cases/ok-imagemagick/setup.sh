#!/usr/bin/env bash
# Installs ImageMagick 6.
source "$(dirname "$0")/../common/install.sh"

install_apt imagemagick python3
