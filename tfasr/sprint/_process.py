"""One RASR child process."""

import fcntl
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import Any

from tfasr._errors import InputError
from tfasr.sprint._child import tfasr_wire
from tfasr.sprint._options import Options

_SECONDS_TO_EXIT = 2
_OUTPUT_SHOWN_BYTES = 1500
_UNKNOWN_WORD = re.compile(r'(?:skipping|substituting) unknown word (?:"|&quot;)(.*?)(?:"|&quot;)')


class ExternalError(InputError):
    """RASR, or a function of the user's, failed or gave something that cannot be used."""


class Child:
    """Answers one request at a time. After any fault in the exchange it is ended, not reused."""

    def __init__(self, options: Options) -> None:
        self._options, self._requests = options, 0
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._link, theirs = socket.socketpair()
        watched, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                options.command(theirs.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=(theirs.fileno(), watched),
                start_new_session=True,
            )
            # However this process ends, the lifeline closes, and the kernel then sends the child's
            # group SIGIO, which is fatal. That reaches even a child that hangs in native code.
            fcntl.fcntl(watched, fcntl.F_SETOWN, -self._process.pid)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
        except OSError as error:
            self._release()
            raise ExternalError(f"Cannot start {options.executable}: {error.strerror}.") from None
        finally:
            theirs.close()
            os.close(watched)

    @property
    def alive(self) -> bool:
        """Whether it can take a request."""
        return self._process.poll() is None

    def ask(self, tag: str, **content: Any) -> dict[str, Any]:
        """Sends a request, and returns the reply that bears its number and tag."""
        self._requests += 1
        stamp = {"id": self._requests, "tag": tag}
        deadline = time.monotonic() + self._options.timeout_seconds

        def receive(count: int) -> bytes:
            self._link.settimeout(max(deadline - time.monotonic(), 1e-3))
            return self._link.recv(count)

        try:
            self._link.settimeout(self._options.timeout_seconds)
            self._link.sendall(tfasr_wire.encode({**stamp, "kind": self._options.kind, **content}))
            reply = tfasr_wire.decode(receive)
            if {name: reply.get(name) for name in stamp} != stamp:
                raise ValueError(f"it is for {reply.get('tag')}")
        except TimeoutError:
            raise self._failure(
                f"gave no answer in {self._options.timeout_seconds:g} s", tag
            ) from None
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_EXIT)
            raise self._failure("ended", tag) from None
        except (ValueError, TypeError, KeyError) as error:
            raise self._failure(f"sent a wrong reply ({error})", tag) from None
        output = self._take_output()
        if words := _UNKNOWN_WORD.findall(output):
            reply["error"] = f"its lexicon lacks {', '.join(dict.fromkeys(words))}"
        if "error" in reply:
            raise ExternalError(f"RASR failed on {tag}: {reply['error']}.")
        return reply

    def close(self) -> None:
        """Lets the child end by itself, and kills it if it does not."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._link.shutdown(socket.SHUT_RDWR)
            self._process.wait(_SECONDS_TO_EXIT)
        self._kill()
        self._release()

    def _failure(self, what: str, tag: str) -> ExternalError:
        self._kill()
        status = self._process.returncode
        named = f"{status} ({signal.strsignal(-status)})" if status < 0 else status
        output = self._take_output()
        # A fatal error is followed by a long stack trace, which would push it out of view.
        first = re.search(r"<(critical-)?error|PROGRAM DEFECTIVE|Traceback", output)
        shown = (
            output[first.start() :][:_OUTPUT_SHOWN_BYTES]
            if first
            else output[-_OUTPUT_SHOWN_BYTES:]
        )
        return ExternalError(
            f"{self._options.executable} {what} while working on {tag}; its status is {named}. "
            f"Its last output:\n{shown.strip() or '(none)'}"
        )

    def _take_output(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        content = os.pread(self._output.fileno(), 1 << 20, max(size - (1 << 20), 0))
        self._output.truncate(0)
        return content.decode(errors="replace")

    def _kill(self) -> None:
        if self.alive:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _release(self) -> None:
        self._link.close()
        self._output.close()
        os.close(self._lifeline)
