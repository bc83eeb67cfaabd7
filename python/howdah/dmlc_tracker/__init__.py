"""DMLC's tracker: write `howdah.dmlc_tracker` for `dmlc_tracker`. See docs/migrating.md."""
