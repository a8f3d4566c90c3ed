"""`python -m leafwatch` is the `leafwatch` command."""

import sys

from leafwatch.cli import main

sys.exit(main())
