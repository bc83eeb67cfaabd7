"""Makes small real environments and packages, and looks at what Howdah made of them."""

import base64
import ctypes
import hashlib
import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from support import tools


def run(*command, **options):
    """What a command prints. It sees none of this test run's Python."""
    options.setdefault("env", {"PATH": "/usr/bin:/bin"})
    done = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode().strip()


def python(prefix, code):
    return run(prefix / "bin/python", "-c", code, cwd="/")


def packer(name):
    return tools("packers") / "bin" / name


def system_python():
    return (tools("packers") / "bin/python").resolve()


def make_wheel(folder, name, files, version="1.0", script=None):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if script:
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{script}\n"
    record = f"{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
            record += f"{member},sha256={digest.rstrip('=')},{len(text.encode())}\n"
        wheel.writestr(f"{info}/RECORD", record)
    return path


GREETER = "import sys\nWORD = 'hello'\ndef main():\n    print(WORD, sys.prefix)\n"


def greeter_wheel(folder):
    return make_wheel(
        folder, "greeter", {"greeter/__init__.py": GREETER}, script="greet = greeter:main"
    )


def uv_install(prefix, *what):
    command = [
        packer("uv"),
        "pip",
        "install",
        "-q",
        "--no-cache",
        "--offline",
        "--compile-bytecode",
    ]
    run(*command, "--python", prefix / "bin/python", *what)


def make_venv(prefix, *wheels, flags=()):
    run(system_python(), "-m", "venv", "--without-pip", *flags, prefix)
    if wheels:
        uv_install(prefix, *wheels)
    return prefix


def site(prefix):
    (found,) = {path.resolve() for path in prefix.glob("lib/python3.*/site-packages")}
    return found


def pack(howdah, *args, **options):
    return howdah("pack", *args, **options).stdout.strip()


def move(howdah, source, target, *args, **options):
    """Packs an environment, deletes it if it is a directory, and unpacks it elsewhere."""
    reference = pack(howdah, source, *args, **options)
    if Path(source).is_dir():
        shutil.rmtree(source)
    howdah("unpack", reference, target)
    return target


def manifest(howdah, reference):
    return json.loads((howdah.store / f"envs/{reference.removeprefix('sha256:')}.json").read_text())


def save_manifest(howdah, content):
    """Stores a manifest under the digest that the docs define, and returns its reference."""
    covered = {key: value for key, value in content.items() if key != "bytecode"}
    text = json.dumps(covered, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest = hashlib.sha256(text.encode()).hexdigest()
    (howdah.store / "envs").mkdir(parents=True, exist_ok=True)
    (howdah.store / f"envs/{digest}.json").write_text(json.dumps(content))
    return f"sha256:{digest}"


def layer_file(howdah, reference, name):
    (digest,) = [x["digest"] for x in manifest(howdah, reference)["layers"] if x["name"] == name]
    return howdah.store / f"layers/{digest}.tar.zst"


def stored_layers(howdah):
    return {path.name for path in howdah.store.glob("layers/*")}


def compiled_by(prefix, code):
    """The modules that Python compiles from source while it runs the code."""
    done = subprocess.run(
        [prefix / "bin/python", "-v", "-c", code],
        capture_output=True,
        text=True,
        env={},
        check=True,
    )
    return re.findall(r"# code object from (/.*\.py)\n", done.stderr)


def obey_permissions():
    """As a preexec_fn, makes root as bound by a file's mode as any user is."""
    drop_from_bounding_set, override_checks, override_read_checks = 24, 1, 2
    for capability in (override_checks, override_read_checks) if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0) == 0


def on_bare_node(visible, *command):
    """Runs a command where there is only glibc, sh, and the directory `visible`."""
    root = visible.with_name(visible.name + "-node")
    loaded = re.findall(r"/\S+", run("ldd", "/bin/sh"))
    folder = next(Path(path).parent for path in loaded if "libc.so" in path)
    names = [
        "libm.so.6",
        "libdl.so.2",
        "librt.so.1",
        "libpthread.so.0",
        "libutil.so.1",
        "libresolv.so.2",
    ]
    for path in [*loaded, "/bin/sh", *(folder / name for name in names)]:
        copy = Path(f"{root}{path}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    script = """
        root=$1 visible=$2; shift 2
        for dir in /dev /proc /sys "$visible"; do
            mkdir -p "$root$dir" "$root/tmp" && mount --rbind "$dir" "$root$dir" || exit
        done
        exec chroot "$root" "$@"
    """
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "USER": "user", "HOME": "/tmp"}
    return run("unshare", "-Urm", "sh", "-c", script, "sh", root, visible, *command, env=env)
