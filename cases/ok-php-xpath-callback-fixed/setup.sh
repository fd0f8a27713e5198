#!/usr/bin/env bash
# Installs conda-forge's php=8.5.4.
source "$(dirname "$0")/../common/install.sh"

install_conda php=8.5.4
