import sys

from bf_segment.cli.main import main

sys.exit(main())
