"""python -m designlab"""

import sys

from designlab.cli import main

sys.exit(main())
