import sys

from pytemper.cli import main

sys.exit(main())
