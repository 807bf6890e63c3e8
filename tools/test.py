#!/usr/bin/env python3
"""The same as `bf-segment test`."""

import sys

from bf_segment.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
