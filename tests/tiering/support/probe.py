"""Uses the broker's S3 bucket without the broker, through the program in ../probe.c."""

import signal
import subprocess

from tools.brokers import tied_to_caller, varved_path


class BucketError(Exception):
    """Its text starts with the kind of error, such as "denied"."""


class Probe:
    def __init__(self, folder, url, settings):
        self._file = folder / "probe-content"
        command = [str(varved_path().parent / "tests/bucket_probe"), url]
        command += [f"{name}={value}" for name, value in settings.items()]
        self._process = subprocess.Popen(
            tied_to_caller(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        try:
            self._answer()
        except BucketError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.communicate()
        assert self._process.returncode == 0

    def ask(self, *words):
        print(*words, file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        line = self._process.stdout.readline().rstrip("\n")
        assert line, "the probe has ended"
        if not line.startswith("ok"):
            raise BucketError(line)
        return line[3:]

    def put(self, key, content, claimed_size=""):
        self._file.write_bytes(content)
        self.ask("put", key, self._file, claimed_size)

    def get(self, key, pos, size):
        read_bytes = int(self.ask("get", key, pos, size, self._file))
        return self._file.read_bytes()[:read_bytes]

    def pages(self, folder="/"):
        found, state = [], "more"
        while state == "more":
            state, *keys = self.ask("list", folder, found[-1][-1] if found else "").split()
            found.append(keys)
        return found

    def delete(self, *keys):
        self.ask("delete", *keys)

    def metric(self, name, kind):
        samples = dict(line.rpartition(" ")[::2] for line in self.ask("metrics").split("\t"))
        return float(samples[f'varve_bucket_{name}_total{{kind="{kind}"}}'])

    def cancel_all(self):
        self._process.send_signal(signal.SIGUSR1)
