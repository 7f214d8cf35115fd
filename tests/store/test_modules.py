"""Modulefiles and activation scripts."""

import subprocess

import pytest

from tensorsmith.store import modules
from tests.support.toolchains import MODULE_SYSTEMS, in_module_shell, module_function

ODD = 'it\'s a "$HOME" [exit] {x `id` \\n 日本語'


def publish(ctx, version, folder):
    prefix = ctx.cache.folder("toolchains", folder)
    return modules.publish(
        ctx, "gcc", version, prefix, paths={"PATH": [prefix]}, variables={"CC": prefix / "cc"}
    )


def test_the_script_keeps_odd_paths_as_text(ctx):
    published = publish(ctx, "11", f"{ODD}\nmore")
    argv = ["/bin/sh", "-uc", '. "$0"; printf "%s|%s" "$CC" "$PATH"', published.activate]
    printed = subprocess.check_output(argv, env={"PATH": "/bin"}, text=True)
    assert printed == f"{published.prefix}/cc|{published.prefix}:/bin"
    assert modules.lookup(ctx.cache, published.prefix / "cc") == published


def test_an_unset_list_gains_no_empty_element(ctx, tmp_path):
    published = modules.publish(ctx, "cuda", "11.8", tmp_path, paths={"LD_LIBRARY_PATH": [tmp_path]})
    argv = ["/bin/sh", "-uc", '. "$0"; printf %s "$LD_LIBRARY_PATH"', published.activate]
    assert subprocess.check_output(argv, env={}, text=True) == str(tmp_path)


@pytest.mark.real
@pytest.mark.parametrize("system", MODULE_SYSTEMS)
def test_real_module_systems_load_one_version_at_a_time(ctx, real_cache, system):
    old, new = publish(ctx, "11", ODD), publish(ctx, "12", "plain")
    show = 'printf "%s|%s\\n" "$CC" "$PATH"'
    commands = f"module load gcc/11; {show}; module load gcc/12; {show}; module unload gcc; {show}"
    ran = in_module_shell(module_function(system, real_cache), ctx.cache, commands)
    first, second, unloaded = ran.stdout.splitlines()
    assert first == f"{old.prefix}/cc|{old.prefix}:/usr/bin:/bin", ran.stderr
    # Environment Modules refuses the second version; Lmod swaps.
    assert second == (f"{new.prefix}/cc|{new.prefix}:/usr/bin:/bin" if system == "lmod" else first)
    assert unloaded == "|/usr/bin:/bin"
