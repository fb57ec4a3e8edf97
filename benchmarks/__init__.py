"""Runs workloads through apivtab and its alternatives, side by side. See docs/speed.md."""
