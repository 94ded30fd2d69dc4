"""The Node packages that tests use. They are installed again only when the lock has changed."""

import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent


def installed():
    """The folder from which Node finds them."""
    lock = (FOLDER / "package-lock.json").read_bytes()
    stamp = FOLDER / "node_modules" / ".installed-from"
    if not stamp.exists() or stamp.read_bytes() != lock:
        install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(install, cwd=FOLDER, check=True, timeout=300)
        stamp.write_bytes(lock)
    return FOLDER
