"""The program of a function's tasks: `_start.py VERSION`. Any Python 3 can run it this far."""

import os
import sys

if __name__ == "__main__":
    here = ".".join(map(str, sys.version_info[:2]))
    if here != sys.argv[1]:
        sys.exit(
            "howdah: the function was pickled by Python " + sys.argv[1] + ", but this task runs "
            "Python " + here + " (" + sys.executable + ")\n"
            "hint: ship an environment with the caller's version of Python, or run a script"
        )
    # This package and cloudpickle must be the caller's. For all else, the environment comes first.
    package = os.path.dirname(os.path.abspath(__file__))
    if os.path.realpath(sys.path[0]) == os.path.realpath(package):
        del sys.path[0]
    sys.path.insert(0, os.path.dirname(package))
    from howdah._task import main

    sys.path.append(sys.path.pop(0))
    main()
