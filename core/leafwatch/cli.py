"""The `leafwatch` command: find the subcommand's entry point, load it, and report its errors."""

import io
import os
import sys
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from importlib.util import find_spec

from leafwatch import LeafwatchError, __version__


def main(argv: list[str] | None = None) -> int:
    """Run a subcommand. Each is a `main(argv) -> int` in the group `leafwatch.commands`."""
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    commands = entry_points(group="leafwatch.commands")
    if name in ("-h", "--help", "--version"):
        print(f"leafwatch {__version__}" if name == "--version" else _usage(commands))
        return 0
    if name not in commands.names:
        print(f"leafwatch: there is no command {name!r}\n\n{_usage(commands)}", file=sys.stderr)
        return 2
    command = commands[name]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must never stop a command
    # The matrices here are small. BLAS threads cost memory and battery, and double training time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return int(command.load()(rest))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (LeafwatchError, OSError) as error:
        problem = str(error)
    except ModuleNotFoundError as error:
        if not command.extras:
            raise
        problem = (
            f"the module {error.name} is missing. In Leafwatch's folder, run: "
            f'pip install ".[{",".join(command.extras)}]"'
        )
    print(f"leafwatch {name}: {problem}", file=sys.stderr)
    return 1


def _usage(commands: EntryPoints) -> str:
    lines = [f"  {name:<10}{_summary(commands[name])}" for name in sorted(commands.names)]
    return "\n".join(["usage: leafwatch COMMAND [--help]", "", *lines])


def _summary(command: EntryPoint) -> str:
    """The first line of the command's module, read without importing what the module needs."""
    spec = find_spec(command.module)
    assert spec and spec.origin
    with open(spec.origin, encoding="utf-8") as source:
        return source.readline().strip('"\n')
