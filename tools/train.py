#!/usr/bin/env python3
"""The same as `bf-segment train`."""

import sys

from bf_segment.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
