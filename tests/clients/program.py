"""A real client, set up by its recipe in docs/clients.md, with a home of its own and no network."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.rig.servers.process import WATCHDOG

ROOT = Path(__file__).parents[2]
INSTALL = ROOT / os.environ.get("CLIENTS_PREFIX", ".venv-clients")
FOLDERS = [INSTALL / "node/node_modules/.bin", INSTALL / "aider/bin", INSTALL / "open-webui/bin"]
PAGE = (ROOT / "docs" / "clients.md").read_text("utf-8")
RECIPES = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))
BLOCK = re.compile(r'^```\w+(?: title="~/(.*?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)
SECONDS = 60


class Program:
    """A recipe's titled blocks become files, and its shell block starts the program.

    The test's arguments take the place of the recipe's "Say hello".
    """

    def __init__(self, recipe, folder, url, key, closed_port):
        assert all(map(Path.is_dir, FOLDERS)), f"`make clients` installs the programs in {INSTALL}"
        self.home, self.work, self.log = folder / "home", folder / "work", folder / "output.log"
        self.home.mkdir()
        self.work.mkdir()
        nowhere = f"http://127.0.0.1:{closed_port}"
        proxies = {"HTTP_PROXY": nowhere, "HTTPS_PROXY": nowhere, "NO_PROXY": "127.0.0.1,localhost"}
        self.env = proxies | {name.lower(): value for name, value in proxies.items()}
        self.env |= {
            "HOME": str(self.home),
            "TMPDIR": str(self.work.parent / "tmp"),
            "PATH": os.pathsep.join([*map(str, FOLDERS), *os.get_exec_path()]),
            "LANG": "C.UTF-8",
            "KEY": key,
        }
        Path(self.env["TMPDIR"]).mkdir()
        self._process = self._watchdog = None
        for path, text in BLOCK.findall(RECIPES[recipe].replace("http://localhost:8000", url)):
            if path:
                self.write_at_home(path, text)
            else:
                *exports, command = text.replace(' "Say hello"', "").splitlines()
                self._script = "\n".join([*exports, f'exec {command} "$@"'])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def output(self):
        """All that it has printed since it last started."""
        return self.log.read_text("utf-8", "replace")

    def write_at_home(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)

    def leave_out(self, variable):
        """Drop the recipe's line that sets this variable."""
        self._script, found = re.subn(rf"export {variable}=.*\n", "", self._script)
        assert found == 1

    def start(self, *arguments):
        self.kill()
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                ["sh", "-ec", self._script, "sh", *map(str, arguments)],
                cwd=self.work,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["sh", "-c", WATCHDOG, str(self._process.pid), self.env["TMPDIR"]],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def run(self, *arguments):
        """Run it to a successful end, and return what it printed."""
        self.start(*arguments)
        code = self._wait()
        assert code == 0, f"exit {code}\n{self.output}"
        return self.output

    def interrupt(self):
        """Press Ctrl-C, and wait until it has exited."""
        os.killpg(self._process.pid, signal.SIGINT)
        self._wait()

    def kill(self):
        """End it, and whatever it has left running in its process group."""
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._watchdog.kill()
            self._watchdog.communicate()
            self._process = self._watchdog = None

    def _wait(self):
        try:
            return self._process.wait(SECONDS)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"it did not end within {SECONDS} s:\n{self.output}") from None
        finally:
            self.kill()
