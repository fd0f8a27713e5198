#!/usr/bin/env bash
# Installs python3-uvicorn.
source "$(dirname "$0")/../common/install.sh"

install_apt python3-uvicorn python3
