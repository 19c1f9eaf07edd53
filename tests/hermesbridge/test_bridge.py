"""The bridge's contract with Hermes Agent. hermes_linux_test.go prepares the profile and runs this."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import hermes

SECRET = "a-secret-of-the-profile"
CONFIG = hermes.PROFILE / "config.yaml"
providers = hermes.load()


def hermbox(*args: str) -> Any:
    return json.loads(subprocess.check_output([os.environ["HERMBOX"], *args, "--json"]))


def wait_until(happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Registration(unittest.TestCase):
    def test_offers_enabled_backends_but_not_reserved_names(self) -> None:
        listed = {backend["name"] for backend in hermbox("backends")}
        self.assertLessEqual({"jail", "acmebox"}, set(providers))
        self.assertLessEqual({"idle", "local", "docker", "ssh", "modal"}, listed - set(providers))

    def test_flags_are_those_in_effect(self) -> None:
        for backend in hermbox("backends"):
            if provider := providers.get(backend["name"]):
                for flag, value in backend["flags"].items():
                    want = frozenset(value) if isinstance(value, list) else None if value == "" else value
                    self.assertEqual(getattr(provider, flag), want, flag)
        self.assertIn("ACMEBOX_TOKEN", providers["acmebox"].strip_env_keys)
        self.assertTrue(providers["acmebox"].skip_container_guards)
        self.assertFalse(providers["jail"].skip_container_guards)

    def test_served_profile_gets_nothing_of_the_launching_one(self) -> None:
        program = sys.modules["hermes_plugins.hermbox.service"].Program(hermes.PROFILE / "plugins/hermbox")

        def served(base: Any = None, *, target_home: Any = None, inherit_credentials: bool = False) -> Any:
            self.assertEqual((target_home, inherit_credentials), (hermes.PROFILE, True))
            return {name: value for name, value in base.items() if not name.startswith("TERMINAL_")}

        with mock.patch.dict(os.environ, TERMINAL_CWD="/launching"):
            self.assertEqual(program.ask("config", "get", "terminal.cwd")["value"], "/launching")
            local = mock.Mock(served_profile_child_env=served)
            with mock.patch.dict(sys.modules, {"tools.environments.local": local}):
                self.assertEqual(program.ask("config", "get", "terminal.cwd")["value"], "")

    def test_health(self) -> None:
        jail = providers["jail"]
        self.assertTrue(jail.is_available())
        self.assertEqual({ok for ok, _, _ in jail.doctor_checks()}, {True})
        self.assertEqual(jail.probe(), ("ready", ""))


class Jail(unittest.TestCase):
    backend = "jail"

    def setUp(self) -> None:
        self.env = self.create()
        self.dir = self.output("cd -P $(mktemp -d ./test.XXXXXX) && pwd").strip()

    def create(self, cwd: str = "") -> Any:
        env = hermes.create(providers[self.backend], cwd)
        self.addCleanup(env.cleanup)
        return env

    def output(self, command: str, **keywords: Any) -> str:
        result = self.env.execute(command, **keywords)
        self.assertEqual(result["returncode"], 0, result)
        return str(result["output"])

    def configure(self, key: str, value: str) -> None:
        self.addCleanup(CONFIG.write_text, CONFIG.read_text())
        subprocess.run([os.environ["HERMBOX"], "config", "set", key, value], check=True, capture_output=True)

    def test_result_is_exact(self) -> None:
        result = self.env.execute(r"printf ' a\r\n'; printf b >&2; printf '\377\0c\n\n'; exit 3", unknown=True)
        want = {"output": " a\r\nb\ufffd\0c\n\n", "returncode": 3, "exit_code": 3}
        self.assertEqual(result, want | {"cwd": self.dir, "cwd_observed": True})
        self.assertEqual(self.output("for i in {1..300}; do printf o; printf e >&2; done"), "oe" * 300)
        self.assertEqual(self.output("exec printf replaced", bounded_capture=True), "replaced")
        self.assertIs(self.env._persistent, True)

    def test_file_tools_get_raw_and_whole_output(self) -> None:
        content = f"{SECRET}\n" + "é" * 3_500_000 + "end"
        self.output('tmp=$(mktemp -p .) && cat > "$tmp" && mv -f "$tmp" file', stdin_data=content)
        self.assertTrue(self.output("cat file", cwd=self.dir) == content)
        for_model = self.output("cat file", bounded_capture=True)
        self.assertTrue(SECRET not in for_model and for_model.endswith("end") and len(for_model) < len(content))
        self.assertEqual(self.output("cat"), "")

    def test_directory_and_exports_last(self) -> None:
        below = f"{self.dir}/a b"
        self.assertEqual(self.env.execute("mkdir 'a b'; cd 'a b'; export KEPT=yes", cwd=self.dir)["cwd"], below)
        self.assertEqual((self.env.cwd, self.output("echo $PWD $KEPT")), (below, f"{below} yes\n"))
        # Another conversation shares the environment, and has a directory of its own.
        self.assertEqual(self.env.execute(":", cwd=self.dir)["cwd"], self.dir)
        self.assertEqual(self.env.execute("cd 'a b'", cwd=self.dir)["cwd"], below)
        self.assertEqual(self.output("pwd", cwd="~"), self.env._remote_home + "\n")

    def test_vanished_directory(self) -> None:
        self.output("mkdir -p a/b && cd a/b")
        self.output(f"rm -r {self.dir}/a")
        result = self.env.execute(f"touch {self.dir}/ran")
        self.assertEqual((result["returncode"], result["cwd"], self.env.cwd), (126, self.dir, self.dir))
        self.assertEqual(self.output("ls"), "")
        with self.assertLogs(level="WARNING"):
            self.assertEqual(self.create("/no/such/directory").execute(":")["returncode"], 0)

    def test_threads_keep_their_own_directories(self) -> None:
        self.output("mkdir 0 1 2 3")

        def move(n: int) -> None:
            end = f"{self.dir}/{n // 4}"
            result = self.env.execute(f"cd {end}; echo {n}", cwd=f"{self.dir}/{n % 4}")
            self.assertEqual((result["output"], result["cwd"]), (f"{n}\n", end))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(move, range(16)))

    def test_timeout(self) -> None:
        result = self.env.execute("printf partial; sleep 600", timeout=2)
        self.assertEqual(
            result, {"output": "partial\n[Command timed out after 2s]", "returncode": 124, "exit_code": 124}
        )

    def test_interrupt_kills_only_that_thread_s_command(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            thread = pool.submit(threading.get_ident).result()
            self.addCleanup(hermes.interrupted.clear)
            running = pool.submit(self.env.execute, "sleep 600 & echo $! > pid; wait")
            wait_until(lambda: self.env.execute("test -s pid")["returncode"] == 0)
            hermes.interrupted.add(thread)
            self.assertEqual(running.result(), {"output": "[Command interrupted]", "returncode": 130, "exit_code": 130})
        wait_until(lambda: self.env.execute("kill -0 $(cat pid)")["returncode"] == 1)

    def test_job_outlives_its_call(self) -> None:
        log = f"{self.env.get_temp_dir()}/{Path(self.dir).name}.log"
        self.addCleanup(self.env.execute, f"rm {log}")
        job = "until [ -e told ]; do sleep 0.05; done; echo finished; exit 7"
        launch = f"( nohup bash -lc '{job}' > {log} 2>&1; echo $? > exit ) & echo $!"
        pid = int(self.output(launch, timeout=10, rewrite_compound_background=False))
        self.output(f"kill -0 {pid} && touch told")
        wait_until(lambda: self.env.execute("cat exit")["output"] == "7\n")
        self.assertEqual(self.output(f"tail -n 1 {log}"), "finished\n")

        pid = int(self.output("sleep 600 & echo $!"))
        self.output(f"kill {pid}")
        wait_until(lambda: self.env.execute(f"kill -0 {pid}")["returncode"] == 1)

    def test_nothing_asks_twice_but_deny_rules_hold(self) -> None:
        self.assertEqual(self.output("mkdir build && rm -rf build && touch forbidden && ls"), "forbidden\n")
        self.configure("approvals.deny", '["*forbidden*"]')
        result = self.env.execute("touch ran forbidden")
        self.assertEqual((result["returncode"], self.output("ls")), (126, "forbidden\n"))
        self.assertIn("blocked", result["output"])

    def test_never_raises(self) -> None:
        calls: list[dict[str, Any]] = [{"command": "\0"}, {"command": "\ud800"}, {"command": ":", "timeout": -1}]
        for call in calls:
            result = self.env.execute(**call)
            self.assertIn(result["returncode"], (125, 126))
            self.assertIn("hermbox: ", result["output"])
        self.addCleanup(CONFIG.write_text, CONFIG.read_text())
        CONFIG.write_text("not: [yaml")
        self.assertIn("config.yaml", self.env.execute(":")["output"])
        self.assertRaisesRegex(hermes.EnvironmentConnectionError, "config.yaml", self.create)

    def test_fetch(self) -> None:
        self.output(r"printf '\377\0\n' > 'a b' && ln -s 'a b' link && touch .env && ln -s .env innocent")
        real, copy = self.env.fetch_realpath(f"{self.dir}/link"), Path.home() / f"copy-{self.backend}"
        self.assertEqual(real, f"{self.dir}/a b")
        self.assertRaises(hermes.FileFetchError, self.env.fetch_file, real, copy, max_bytes=2)
        for refused in (f"{self.dir}/missing", f"{self.dir}/innocent"):
            self.assertIsNone(self.env.fetch_realpath(refused))
            self.assertRaises(hermes.FileFetchError, self.env.fetch_file, refused, copy, max_bytes=3)
        self.assertFalse(copy.exists())
        self.env.fetch_file(real, copy, max_bytes=3)
        self.assertEqual(copy.read_bytes(), b"\xff\0\n")

    def test_cleanup_closes_only_its_own_session(self) -> None:
        before = len(hermbox("sessions", "list"))
        other = self.create()
        self.assertEqual(len(hermbox("sessions", "list")), before + 1)
        other.cleanup()
        other.cleanup()
        self.assertEqual(len(hermbox("sessions", "list")), before)
        self.assertEqual(self.output("pwd"), self.dir + "\n")

    def test_server_that_dies_is_replaced_and_no_command_repeated(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.env.execute, "echo run >> runs; sleep 5")
            wait_until(lambda: self.env.execute("test -s runs")["returncode"] == 0)
            self.env._service._process.send_signal(signal.SIGKILL)
            self.assertEqual(running.result()["returncode"], 125)
        self.env._service._process.wait()
        self.assertEqual(self.output("cat runs"), "run\n")

    def test_guards(self) -> None:
        Path.home().joinpath("private").write_text("text")
        self.assertIn("/private: ", self.env.execute(f"cat {Path.home()}/private")["output"])
        # Even unguarded this would do nothing, since `false` comes first.
        self.assertEqual(self.env.execute("false && mkfs.ext4 ./image")["returncode"], 126)
        self.configure("approvals.allow_flag", "false")
        self.assertIn("needs approval", self.env.execute("false && git push --force")["output"])


class AcmeBox(Jail):
    backend = "acmebox"

    def test_guards(self) -> None:
        self.assertEqual(self.env.execute("printenv ACMEBOX_TOKEN")["returncode"], 1)
        # Hermes was told not to ask, so when the flag is withdrawn nobody has said yes.
        self.output("rm -rf build")
        self.configure("plugins.deny_capabilities", '["skip_container_guards"]')
        self.assertIn("needs approval", self.env.execute("false && git push --force")["output"])

    def test_new_sandbox_is_reported(self) -> None:
        self.assertNotIn("environment_recreated", self.env.execute(":", cwd="~"))
        self.configure("terminal.container_cpu", "2")
        with self.assertLogs(level="WARNING"):
            result = self.env.execute("echo again", cwd="~")
        self.assertEqual((result["output"], result["environment_recreated"]), ("again\n", True))
