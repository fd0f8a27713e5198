#!/usr/bin/env bash
# Installs ffmpeg.
source "$(dirname "$0")/../common/install.sh"

install_apt ffmpeg
