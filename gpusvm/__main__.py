"""`python -m gpusvm`."""

import sys

from gpusvm.cli import main

if __name__ == "__main__":
    sys.exit(main())
