#!/usr/bin/env bash
# Installs conda-forge's jq==1.7.
source "$(dirname "$0")/../common/install.sh"

install_apt python3
install_conda jq==1.7
