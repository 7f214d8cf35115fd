"""Presents a client of Lite's C or C++ library as an interpreter, so that it takes the same checks as a wheel.

The client is the command in TENSORSMITH_CLIENT, one word a line. It talks over stdin and stdout:

    at the start                      it prints   VERSION CAN_SKIP_DELEGATE
    load SIZE THREADS DELEGATE, model             ok INPUTS OUTPUTS, and `shape DIMENSION...` for each input
    resize INPUT DIMENSION...                     ok
    allocate                                      ok DELEGATED, and a tensor's line for each input
    run, the inputs' bytes                        ok, and a tensor's line and bytes for each output

A shape has -1 where the model leaves the size open. A tensor's line is TYPE SCALE ZERO_POINT BYTES DIMENSION...
In place of `ok` it may print `error`, with the reason on stderr.
"""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import Any

import numpy as np

from . import lite
from .events import Checks, emit

# NumPy's names for the values of TfLiteType. Any other type is passed as bytes.
_TYPES = {1: "f4", 2: "i4", 3: "u1", 4: "i8", 6: "?", 7: "i2", 8: "c8", 9: "i1", 10: "f2", 11: "f8"}
_TYPES.update({12: "c16", 13: "u8", 16: "u4", 17: "u2"})


class Client(lite.Runtime):
    """A running client. It is its own interpreter, with those methods of the Python one that the checks use."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lasts as long as this process
        self._start()

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, stderr=self._errors)
        self.version, can_skip = self._line()
        self.can_skip_delegate = can_skip == "1"

    def interpreter(self, model: bytes, *, delegate: bool, threads: int) -> Client:
        """Give the client ``model``, in place of the one before."""
        if self._process.poll() is not None:  # it crashed on an earlier model
            self._start()
        answer = self._ask(b"load %d %d %d\n" % (len(model), threads, delegate) + model)
        inputs, self._output_count = map(int, answer)
        self._inputs = [self._declared_shape(number) for number in range(inputs)]
        return self

    def resize_tensor_input(self, index: int, shape: list[int]) -> None:
        """Set an input's shape, before the tensors are allocated."""
        self._ask(" ".join(map(str, ["resize", index, *shape])).encode() + b"\n")

    def allocate_tensors(self) -> None:
        """Make the model ready to run."""
        (self._delegated,) = map(int, self._ask(b"allocate\n"))
        self._inputs = [self._tensor(number) for number in range(len(self._inputs))]
        self._values = [bytes(detail["bytes"]) for detail in self._inputs]

    def close(self) -> None:
        """Let the client end."""
        self._process.communicate()
        self._errors.close()

    def get_input_details(self) -> list[dict[str, Any]]:
        """The inputs' types, shapes and quantisation."""
        return self._inputs

    def set_tensor(self, index: int, value: Any) -> None:
        """Keep an input for the next run."""
        data = np.asarray(value).tobytes()
        if len(data) != len(self._values[index]):
            raise ValueError(f"input {index} takes {len(self._values[index])} bytes, not {len(data)}")
        self._values[index] = data

    def invoke(self) -> None:
        """Run the model."""
        self._ask(b"run\n" + b"".join(self._values))
        self._outputs = []
        for number in range(self._output_count):
            detail = self._tensor(number)
            value = np.frombuffer(self._process.stdout.read(detail["bytes"]), detail["dtype"])
            self._outputs.append({**detail, "value": value.reshape(detail["shape"])})

    def get_output_details(self) -> list[dict[str, Any]]:
        """The outputs of the last run."""
        return self._outputs

    def get_tensor(self, index: int) -> Any:
        """One output of the last run."""
        return self._outputs[index]["value"]

    def _get_ops_details(self) -> list[dict[str, str]]:
        return [{"op_name": "DELEGATE"}] * self._delegated

    def _declared_shape(self, index: int) -> dict[str, Any]:
        signature = [int(word) for word in self._line()[1:]]
        shape = [1 if length < 0 else length for length in signature]
        return {"index": index, "shape_signature": signature, "shape": shape}

    def _tensor(self, index: int) -> dict[str, Any]:
        kind, scale, *numbers = self._line()
        zero, size, *shape = map(int, numbers)
        return {
            "index": index,
            "dtype": np.dtype(_TYPES.get(int(kind), "u1")),
            "shape": shape if int(kind) in _TYPES else [size],
            "quantization": (float(scale), zero),
            "bytes": size,
        }

    def _ask(self, request: bytes) -> list[str]:
        self._errors.seek(0)
        self._errors.truncate()
        with suppress(BrokenPipeError):  # the missing answer says how it ended
            self._process.stdin.write(request)
            self._process.stdin.flush()
        status, *words = self._line()
        if status != "ok":
            raise RuntimeError(self._said())
        return words

    def _line(self) -> list[str]:
        words: list[str] = self._process.stdout.readline().decode().split()
        if not words:
            status = self._process.wait()
            how = (
                f"was killed by {signal.Signals(-status).name}"
                if status < 0
                else f"ended with status {status}"
            )
            raise RuntimeError(f"the client {how}. {self._said()}")
        return words

    def _said(self) -> str:
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").splitlines()
        return " ".join(line.strip() for line in lines if not line.startswith("INFO"))


class Suite(lite.Suite):
    """The checks of a Lite runtime, with a client as the runtime."""

    def start(self) -> None:
        """Start the client, which is when the library is loaded."""
        client = Client(os.environ["TENSORSMITH_CLIENT"].split("\n"))
        self.runtime = client
        emit("facts", version=client.version)


def check(checks: Checks, spec: dict[str, Any]) -> None:
    """Run every case, then the user's models."""
    lite.check(checks, spec, Suite)
