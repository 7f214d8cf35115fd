"""The compiler of a build for a board: Debian's, conda-forge's or the user's."""

from tensorsmith.catalog import boards
from tensorsmith.catalog.boards import Architecture, System
from tensorsmith.catalog.load import table
from tensorsmith.resolve.choices import BoardChoice, Choices
from tensorsmith.sources.apt import Packages
from tensorsmith.system.actions import Action, Bind
from tensorsmith.system.refs import CC, CXX
from tensorsmith.system.text import ref
from tensorsmith.toolchain.provision import compiler_action
from tensorsmith.toolchain.trees import CondaTree, DebianTree, conda_sysroot, conda_triplet

_COMPILER = ref("cross_compiler")
_BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump", "readelf")
# The packages expect to be installed at /: their programs need their libraries, and libc.so names full paths.
_WRAPPER = """\
#!/bin/sh
root=${{0%/*/*}}
export LD_LIBRARY_PATH="$root/usr/lib/{host}:$root/lib/{host}"
exec "$root/usr/bin/{program}"{options} "$@"
"""


def compiler_actions(choices: Choices, board: BoardChoice) -> tuple[Action, ...]:
    """The actions that bind CC and CXX to a compiler for the board."""
    arch = boards.architecture(choices.target.arch)
    if choices.compiler.origin == "host":
        return (compiler_action(choices),)
    if board.compiler_from:
        provide: Action = debian_compiler(board.compiler_from, arch, choices.build_host.arch)
        prefix = f"wrappers/{arch.triplet}"
    else:
        specs = (f"gxx_impl_{arch.conda} {choices.compiler.version}.*", conda_sysroot(arch))
        provide = CondaTree(f"cross-gcc-{arch.name}", specs, _COMPILER, compiler=True)
        prefix = f"bin/{conda_triplet(arch)}"
    return provide, Bind(CC, _COMPILER / f"{prefix}-gcc"), Bind(CXX, _COMPILER / f"{prefix}-g++")


def debian_compiler(system: System, arch: Architecture, host: str) -> DebianTree:
    """The cross compiler of a Debian release, to run on the architecture `host`."""
    tools = table("boards")["tools"]
    programs = {name: (f"{arch.triplet}-{name}", "") for name in _BINUTILS}
    programs |= {
        name: (f"{arch.triplet}-{name}-{system.gcc}", ' --sysroot="$root"') for name in ("gcc", "g++")
    }
    scripts = {
        f"wrappers/{arch.triplet}-{name}": _WRAPPER.format(
            host=tools["hosts"][host], program=program, options=options
        )
        for name, (program, options) in programs.items()
    }
    skip = (*tools["compiler_skip"], *(f"{name}-{arch.debian}-cross" for name in tools["sanitizers"]))
    packages = Packages(
        (f"g++-{system.gcc}-{arch.triplet}",), str(system.suite), dependencies=True, skip=skip, machine=host
    )
    title = f"Debian {system.name}'s GCC {system.gcc} for {arch.triplet}"
    return DebianTree(f"cross-gcc-{system.gcc}-{arch.debian}", title, (packages,), _COMPILER, scripts=scripts)
