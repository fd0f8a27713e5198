"""Writes a dependency graph."""
import random
from pathlib import Path

from batch import begin

scale = begin()
edges = [f"n{random.randrange(max(0, i - 40), i)} -> n{i};" for i in range(1, int(250 * scale)) for _ in range(2)]
Path("graph.dot").write_text("digraph {\n" + "\n".join(edges) + "\n}\n")
