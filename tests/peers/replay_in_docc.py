"""Has docc replay a recipe, and prints the result. Run it with a Python that has docc.

python replay_in_docc.py PROGRAM.json RECIPE.json
"""

import sys
from pathlib import Path

from docc.sdfg import AnalysisManager, Replayer, StructuredSDFG, StructuredSDFGBuilder

program, recipe = (Path(name).read_text() for name in sys.argv[1:])
builder = StructuredSDFGBuilder(sdfg := StructuredSDFG.parse(program))
Replayer().apply(builder, AnalysisManager(builder), recipe)
print(sdfg.to_json())
