"""hops' API: write `from howdah.hops import experiment, tensorboard`. See docs/hops.md."""
