"""`python -m st`, which is how torchrun starts a module."""

import sys

from st.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
