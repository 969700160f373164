"""The way into the search's kernel from Python."""

from designlab import results
from designlab.compiling import entries
from designlab.criteria import exchange
from designlab.exact import kernel, layout
from designlab.exact.tree import layout as tree_layout

entry = entries(kernel, layout, tree_layout, exchange, results)
