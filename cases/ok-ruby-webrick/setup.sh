#!/usr/bin/env bash
# Installs ruby, ruby-webrick.
source "$(dirname "$0")/../common/install.sh"

install_apt ruby ruby-webrick python3
