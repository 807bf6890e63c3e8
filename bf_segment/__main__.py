import sys

from bf_segment.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
