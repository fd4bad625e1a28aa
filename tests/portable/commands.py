"""Runs commands for the tests of this folder."""
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", "-i", "PATH=/usr/bin:/bin"]
WITH_OWN_MOUNTS = ["unshare", "--mount", "--propagation", "private"]


def run(*words, succeeds=True, timeout=300, **options):
    """Returns stdout and stderr together."""
    done = subprocess.run(["timeout", str(timeout), *map(str, words)], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode != 124 and (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def conda_environment(folder, *packages, channels=()):
    run("micromamba", "create", "-y", "-p", folder, "--override-channels",
        *(f"--channel={channel}" for channel in [*channels, "conda-forge"]), *packages)
    return folder
