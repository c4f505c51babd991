"""rotloss in other people's detectors. See docs/integrations.md."""
