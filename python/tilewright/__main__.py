"""The `tilewright` command: the C++ program, and `tilewright onnx` for model files."""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from tilewright import _core


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["onnx"]:
        status: int = import_module("tilewright.onnx.__main__").main(arguments[1:])
        return status
    # Python ignores these, and a program that it becomes would too.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(Path(_core.__file__).parent / "bin" / "tilewright", ["tilewright", *arguments])


if __name__ == "__main__":
    sys.exit(main())
