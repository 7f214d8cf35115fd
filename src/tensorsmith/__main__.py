"""`python -m tensorsmith`."""

import sys

from tensorsmith.cli.main import main

sys.exit(main())
