"""Writes a C++ file that instantiates the standard containers for many types."""
import random

from batch import begin

scale = begin()
with open("big.cpp", "w") as out:
    out.write("#include <algorithm>\n#include <map>\n#include <string>\n#include <vector>\n")
    for i in range(int(16 * scale)):
        weights = random.randrange(1, 9)
        out.write(f"""struct Row{i} {{ std::string name; int weights[{weights}]; }};
int total{i}(std::vector<Row{i}> rows) {{
    std::sort(rows.begin(), rows.end(), [](auto &a, auto &b) {{ return a.weights[0] < b.weights[0]; }});
    std::map<std::string, Row{i}> by_name;
    for (auto &row : rows) by_name[row.name] = row;
    return by_name.size() * {random.randrange(2, 99)};
}}
""")
