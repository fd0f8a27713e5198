"""Prints a history of small edits to 200 files, for git fast-import."""
import random

from batch import begin

scale = begin()
files = [[f"value_{random.getrandbits(40):x} = {line}\n" for line in range(300)] for _ in range(200)]
for commit in range(int(6000 * scale)):
    print(f"commit refs/heads/main\ncommitter Author <author@example.com> {1700000000 + commit * 60} +0000\ndata 5\nEdit")
    for number in random.sample(range(200), 2):
        files[number][random.randrange(300)] = f"value_{random.getrandbits(40):x} = {commit}\n"
        text = "".join(files[number])
        print(f"M 644 inline src/part{number % 12}/file{number}.txt\ndata {len(text)}\n{text}")
