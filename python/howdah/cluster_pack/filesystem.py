"""cluster-pack's names for howdah.filesystem."""

from howdah.filesystem import FileSystem as EnhancedFileSystem
from howdah.filesystem import resolve_filesystem_and_path

__all__ = ["EnhancedFileSystem", "resolve_filesystem_and_path"]
