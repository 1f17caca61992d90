"""Run the dgflow command as `python -m dgflow`."""

import sys

from dgflow.cli.main import main

sys.exit(main())
