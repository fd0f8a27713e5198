"""Writes rows of sales to rows.csv.

    sales.py FOLDER ROWS_AT_SCALE_1
"""
import random
import sys

from batch import begin

scale = begin()
with open("rows.csv", "w") as out:
    for _ in range(int(int(sys.argv[2]) * scale)):
        key = random.getrandbits(40)
        out.write(f"user{key % 50021},{key % 997},item{key % 211},{key:x}\n")
