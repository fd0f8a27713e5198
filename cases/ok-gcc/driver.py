"""Writes a large C file."""
import random

from batch import begin

scale = begin()
with open("big.c", "w") as out:
    out.write("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n")
    for i in range(int(120 * scale)):
        a, b = random.randrange(3, 99), random.randrange(3, 9)
        out.write(f"""struct s{i} {{ int n; double v[{a}]; char name[32]; }};
double f{i}(struct s{i} *s, const char *name, int k) {{
    double sum = 0;
    for (int i = 0; i < s->n; i++) for (int j = 0; j < k; j++) sum += s->v[(i * {b} + j) % {a}] * (j & {b} ? i : -j);
    switch (k % {b}) {{ case 0: strncpy(s->name, name, 31); break; case 1: sum /= strlen(name) + {a}; break; default: printf("%s %f", name, sum); }}
    return sum;
}}
""")
