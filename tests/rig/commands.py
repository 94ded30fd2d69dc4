"""Real `chatledger` processes, which run in the current folder and so share its data dir.

    run("import", "chats.jsonl", "--project", "p", "--user", "u").stdout
    with Service("up", env={"CHATLEDGER_LEASE_SECONDS": "1"}) as up:
        httpx.get(f"{up.url}/api/conversations", headers=up.headers)
        up.kill()

`Command` is a process that the test drives itself. `Service` also waits until it is ready.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.rig.servers.process import is_alive
from tests.rig.waiting import eventually_sync

PROGRAM = Path(sys.executable).with_name("chatledger")
SECONDS = 60
SIGNING_KEY = "the-signing-key-of-the-tests-on-loopback"


def environment(env):
    """This process's and `env`, with the signing key that one's own NATS needs."""
    merged = os.environ | (env or {})
    if merged.get("CHATLEDGER_NATS_URL") and "CHATLEDGER_SIGNING_KEY_FILE" not in merged:
        merged.setdefault("CHATLEDGER_SIGNING_KEY", SIGNING_KEY)
    return merged


def run(*arguments, env=None, stdin="", code=0):
    """Run a command to its end. It must exit with `code`, unless that is None."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=environment(env),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=SECONDS,
        check=False,
    )
    assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


class Command:
    """A command in the background. Leaving the block stops it."""

    def __init__(self, *arguments, env=None):
        self.arguments = [str(argument) for argument in arguments]
        self.env = environment(env)
        self.process = None
        self._folder = tempfile.TemporaryDirectory(prefix="chatledger-command-")

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def stdout(self):
        """All that it has printed since it last started."""
        return self._file("stdout").read_text("utf-8", "replace")

    @property
    def stderr(self):
        return self._file("stderr").read_text("utf-8", "replace")

    def start(self):
        """Start it, or start it again after `stop` or `kill`."""
        with self._file("stdout").open("wb") as out, self._file("stderr").open("wb") as err:
            self.process = subprocess.Popen(
                [PROGRAM, *self.arguments],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                bufsize=0,
                start_new_session=True,
            )
        return self

    def wait_for(self, pattern):
        """The match of a regular expression in its output, as soon as there is one."""

        def printed():
            running = self.running
            found = re.search(pattern, self.stdout + self.stderr)
            assert found or running, f"it exited:\n{self.stdout}{self.stderr}"
            return found

        return eventually_sync(printed, SECONDS)

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def descendants(self):
        """Its children and theirs, as `psutil.Process` objects."""
        return psutil.Process(self.pid).children(recursive=True)

    def send_signal(self, number):
        """Signal its process group, as a terminal would."""
        os.killpg(self.pid, number)

    def pause(self):
        self.send_signal(signal.SIGSTOP)

    def resume(self):
        self.send_signal(signal.SIGCONT)

    def wait(self):
        """Close its input, and return its exit code."""
        self.process.stdin.close()
        return self.process.wait(SECONDS)

    def stop(self, number=signal.SIGTERM):
        """Ask it to end, and return its exit code."""
        if self.running:
            self.resume()
            self.send_signal(number)
        return self.wait()

    def kill(self):
        """End this one process with no warning, as a crash would."""
        self.process.kill()
        self.wait()

    def close(self):
        with self._folder:
            if self.process is None:
                return
            family = [psutil.Process(self.pid), *self.descendants()] if self.running else []
            try:
                self.stop()
            except subprocess.TimeoutExpired:
                for process in filter(is_alive, family):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                raise

    def _file(self, name):
        return Path(self._folder.name, name)


class Service(Command):
    """`up` or `serve`, on a free port unless one is given. It has a `url` once it has started."""

    def __init__(self, *arguments, env=None):
        port = () if "--port" in arguments else ("--port", 0)
        super().__init__(*arguments, *port, env=env)

    def start(self):
        super().start()
        self.url = self.wait_for(r'(?:ready at |"url": ")(http://[^\s"]+)[\n"]')[1]
        return self

    @property
    def headers(self):
        """What authorizes a request to its gateway."""
        data_dir = self.env.get("CHATLEDGER_DATA_DIR", ".chatledger")
        if "--data-dir" in self.arguments:
            data_dir = self.arguments[self.arguments.index("--data-dir") + 1]
        key = self.env.get("CHATLEDGER_ADMIN_KEY") or Path(data_dir, "admin.key").read_text()
        return {"Authorization": f"Bearer {key.strip()}"}
