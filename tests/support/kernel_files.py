# SPDX-License-Identifier: GPL-2.0
"""Shows perf-prof other files in place of the kernel's own, in a mount namespace of its own."""
import os
import shlex


def replaced(files):
    """A wrapper that mounts each value over its key, and leaves no /proc/kcore to be read."""
    hidden = {"/proc/kcore": "/dev/null"} if os.path.exists("/proc/kcore") else {}
    mounts = [shlex.join(["mount", "--bind", str(source), target])
              for target, source in {**hidden, **files}.items()]
    return ["unshare", "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
