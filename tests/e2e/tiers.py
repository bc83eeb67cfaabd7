"""Which tests a plain `./dev test` runs. Any other runs with --wide, unless it is marked `full`."""

from pathlib import Path

FOLDER = Path(__file__).parent

# Together they must pass in about three minutes on two cores, and need no large environment.
QUICK_FILES = """
    engines/test_engine_conformance.py engines/test_signals.py
    formats/test_formats.py formats/test_kept_format.py
    frameworks/test_dmlc_submit.py frameworks/test_horovod.py frameworks/test_jax.py
    frameworks/test_mpi_wiring.py frameworks/test_ps_lite.py frameworks/test_suggest.py
    frameworks/test_tensorflow.py
    fs/test_command.py fs/test_conformance.py fs/test_http.py
    hardening/test_damaged_messages.py hardening/test_damaged_records.py
    hardening/test_strangers.py
    keep/test_keep.py keep/test_keep_folders.py keep/test_keep_stores.py keep/test_keep_sweeps.py
    pack/test_pack_unpack.py pack/test_ship_credentials.py pack/test_ship_project.py
    python/test_barrier_and_kv.py python/test_functions.py python/test_names.py
    python/test_searches.py
    run/test_cause.py run/test_input.py run/test_launchers.py run/test_logs.py run/test_orphans.py
    run/test_records.py run/test_recovery.py run/test_restarts.py run/test_roles.py
    run/test_secrets.py run/test_sweep.py run/test_wiring.py
    run/test_earlier_files.py run/test_placeholders.py run/test_settings.py
    tools/test_gpus.py tools/test_torchrun.py tools/test_torchrun_nodes.py
    tracking/test_ls.py tracking/test_provenance.py
    ui/test_ui_routes.py
    yarn/test_yarn_run.py
""".split()  # noqa: SIM905

# Each of these says that a test is slow, or needs a large download.
SLOW_MARKERS = {"wide", "full", "unsanitized", "micromamba", "root"}


def is_quick_by_its_file(item):
    is_listed = str(item.path.relative_to(FOLDER)) in QUICK_FILES
    return is_listed and not SLOW_MARKERS & {marker.name for marker in item.iter_markers()}


def missing_files():
    return [name for name in QUICK_FILES if not (FOLDER / name).exists()]
