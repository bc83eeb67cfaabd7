"""cluster-pack's API: write `from howdah import cluster_pack`. See docs/migrating.md."""

from howdah.cluster_pack import filesystem, packaging, uploader
from howdah.cluster_pack.packaging import (
    CONDA_PACKER,
    PEX_PACKER,
    Packer,
    detect_packer_from_file,
    get_default_fs,
    get_editable_requirements,
    get_non_editable_requirements,
)
from howdah.cluster_pack.skein import Client
from howdah.cluster_pack.skein import skein_launcher as yarn_launcher
from howdah.cluster_pack.uploader import upload_env, upload_spec, upload_zip

__all__ = [
    "CONDA_PACKER",
    "PEX_PACKER",
    "Client",
    "Packer",
    "detect_packer_from_file",
    "filesystem",
    "get_default_fs",
    "get_editable_requirements",
    "get_non_editable_requirements",
    "packaging",
    "upload_env",
    "upload_spec",
    "upload_zip",
    "uploader",
    "yarn_launcher",
]
