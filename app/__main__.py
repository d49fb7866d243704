"""`python -m gridfold`."""

from gridfold.cli import main

raise SystemExit(main())
