"""Print a pip constraint that pins each dependency of the product to its declared lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
optional = [each for name in extras.keys() - {"test", "bench", "docs"} for each in extras[name]]
for requirement in sorted([*project["dependencies"], *optional]):
    if not (bound := re.fullmatch(r"([\w-]+)(?:\[.*\])?[>=]=([\d.]+)", requirement)):
        raise SystemExit(f"{requirement} needs a lower bound, and no other.")
    print(f"{bound[1]}=={bound[2]}")
