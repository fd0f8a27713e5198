#!/usr/bin/env bash
source "$(dirname "$0")/../common/harness.sh"

run_watched /usr/bin/ffmpeg -nostdin -loglevel error -f lavfi -i testsrc2=size=640x360:rate=30 -f lavfi -i sine=frequency=440 \
    -t "$(scaled 25)" -c:v libx264 -preset fast -threads 1 -c:a aac "$tmp/out.mp4"
test -s "$tmp/out.mp4"
