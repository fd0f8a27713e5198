"""Writes the frames of an animation."""
import random
from pathlib import Path

from batch import begin

WIDTH, HEIGHT = 160, 120
scale = begin()
for frame in range(int(30 * scale)):
    pixels = bytearray()
    for y in range(HEIGHT):
        for x in range(WIDTH):
            pixels += bytes([(x + frame * 3) % 256, (y * 2 + frame) % 256, (x ^ y) % 200 + random.randrange(30)])
    Path(f"frame{frame:05}.ppm").write_bytes(f"P6 {WIDTH} {HEIGHT} 255\n".encode() + pixels)
