#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

generate "$here/driver.py"
run_watched /usr/bin/convert -limit thread 1 "$tmp"/frame*.ppm -resize 250% -unsharp 0x2 -colors 64 -delay 4 "$tmp/out.gif"
test -s "$tmp/out.gif"
