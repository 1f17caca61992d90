import sys

from dgflow.cli.main import main

sys.exit(main())
